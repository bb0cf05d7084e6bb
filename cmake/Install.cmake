# `cmake --install`: the program, its run-time modules, and the C++ builder and predictor as a CMake
# package. capi/CMakeLists.txt adds the C API.

# These are copied as they were built. To rewrite their search paths later, install(TARGETS) would
# pad them with an empty entry, which the loader reads as the working folder.
install(PROGRAMS $<TARGET_FILE:oarlock> DESTINATION bin COMPONENT program)
foreach(module oarlock_parquet oarlock_s3)
  if(TARGET ${module})
    install(FILES $<TARGET_FILE:${module}> DESTINATION lib COMPONENT program)
  endif()
endforeach()
if(OARLOCK_ARROW_COPIES)
  install(DIRECTORY ${OARLOCK_ARROW_COPIES} DESTINATION lib COMPONENT program)
endif()
if(TARGET oarlock_cuda)
  install(FILES $<TARGET_FILE:oarlock_cuda> DESTINATION lib COMPONENT cuda)
endif()
install(DIRECTORY deploy/chart examples/quickstart DESTINATION share/oarlock USE_SOURCE_PERMISSIONS
        COMPONENT program)
# Where the program looks for it, also before it is installed.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/oarlock)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/deploy/chart ${PROJECT_BINARY_DIR}/share/oarlock/chart SYMBOLIC)

add_library(oarlock_builder INTERFACE)
target_link_libraries(oarlock_builder INTERFACE oarlock_models)
foreach(name builder inference)
  target_compile_features(oarlock_${name} INTERFACE cxx_std_20)
  target_include_directories(oarlock_${name} INTERFACE $<INSTALL_INTERFACE:include/oarlock>)
endforeach()
foreach(name builder inference paddle gpu step restore plan job rpc checkpoint table metrics data
             models kernels framework settings base proto)
  set_target_properties(oarlock_${name} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS oarlock_${name} EXPORT OarlockTargets ARCHIVE DESTINATION lib)
endforeach()

install(DIRECTORY base framework models ${PROJECT_BINARY_DIR}/generated/proto
        DESTINATION include/oarlock FILES_MATCHING PATTERN *.h PATTERN *.grpc.pb.h EXCLUDE
        PATTERN s3 EXCLUDE)
foreach(header kernels/registry.h data/batch.h table/row_source.h inference/analysis.h
               inference/predictor.h inference/stored_model.h)
  get_filename_component(folder ${header} DIRECTORY)
  install(FILES ${header} DESTINATION include/oarlock/${folder})
endforeach()

file(STRINGS base/version.h version REGEX kVersion)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" OARLOCK_VERSION "${version}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS base/version.h)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(OarlockConfigVersion.cmake VERSION ${OARLOCK_VERSION}
                                 COMPATIBILITY SameMinorVersion)
install(EXPORT OarlockTargets NAMESPACE Oarlock:: DESTINATION lib/cmake/Oarlock)
install(FILES cmake/OarlockConfig.cmake ${PROJECT_BINARY_DIR}/OarlockConfigVersion.cmake
        DESTINATION lib/cmake/Oarlock)
