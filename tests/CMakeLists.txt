find_package(GTest CONFIG REQUIRED)

file(GLOB support CONFIGURE_DEPENDS support/*.cc)
add_library(oarlock_test_support STATIC ${support})
target_link_libraries(oarlock_test_support PUBLIC oarlock_launch oarlock_init oarlock_onnx oarlock_report
                      GTest::gmock)
target_compile_options(oarlock_test_support PUBLIC $<$<CONFIG:Release>:-O0>)
add_subdirectory(fuzz)

# One program: linking each folder's tests apart would take longer than running them all.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/(gpu/emulator|support|fuzz)/[^/]*$")
add_executable(oarlock_tests ${sources} fuzz/readers_replay_test.cc fuzz/replay_test.cc)
target_link_libraries(oarlock_tests PRIVATE oarlock_fuzz_support GTest::gtest_main)

# The linker keeps the first copy of an inline function, and the tests' copies are not optimized.
# With the product's libraries ahead of them, its code runs as it does in the program.
set(product base proto settings framework kernels models data table metrics rpc checkpoint job paddle plan
            restore step tuning gpu pserver master trainer inference)
list(TRANSFORM product REPLACE ".+" "$<TARGET_FILE:oarlock_\\0>")
target_link_options(oarlock_tests PRIVATE -Wl,--whole-archive ${product} -Wl,--no-whole-archive)

set_source_files_properties(sim/fibers.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)

# ThreadSanitizer cannot see into gRPC, Gloo or the simulation's fibers.
if(OARLOCK_SANITIZE STREQUAL thread)
  add_executable(oarlock_thread_tests base/base_test.cc data/parallel_scan_test.cc
                 engine/step_reader_test.cc engine/step_sums_test.cc
                 launch/threaded_job_test.cc pserver/pserver_test.cc pserver/sync_steps_test.cc
                 runtime/prefetch_test.cc table/picker_test.cc table/table_test.cc trainer/indexing_test.cc)
  target_link_libraries(oarlock_thread_tests PRIVATE oarlock_test_support GTest::gtest_main)
endif()

# The CUDA back end, with its kernels compiled for the host, on emulated NVIDIA libraries.
if(TARGET oarlock_cuda)
  file(GLOB emulator CONFIGURE_DEPENDS gpu/emulator/*.cc)
  set(kernels ${OARLOCK_CUDA_KERNELS})
  list(FILTER kernels EXCLUDE REGEX "/(driver|sort)\\.cu$")
  set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
  find_library(BLAS_LIBRARY blas REQUIRED)
  add_library(oarlock_cuda_emulated MODULE ${emulator} ${kernels})
  target_link_libraries(oarlock_cuda_emulated PRIVATE oarlock_cuda_host ${BLAS_LIBRARY})
  add_dependencies(oarlock_tests oarlock_cuda oarlock_cuda_emulated)
endif()
