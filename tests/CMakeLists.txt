find_package(GTest CONFIG REQUIRED)

# One program: linking each folder's tests apart would take longer than running them all.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(oarlock_tests ${sources})
target_link_libraries(oarlock_tests PRIVATE oarlock_launch GTest::gmock GTest::gtest_main)
target_compile_options(oarlock_tests PRIVATE $<$<CONFIG:Release>:-O0>)
