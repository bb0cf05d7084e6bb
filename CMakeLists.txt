cmake_minimum_required(VERSION 3.22)
project(oarlock LANGUAGES CXX)

option(OARLOCK_TESTS "Build the tests" ON)
option(OARLOCK_WERROR "Treat warnings as errors" OFF)
set(OARLOCK_SANITIZE "" CACHE STRING "What -fsanitize gets: see scripts/sanitize")
string(REGEX MATCH fuzzer OARLOCK_FUZZ "${OARLOCK_SANITIZE}")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# Modules take their own copies of what they need from the folders' libraries.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
# Libraries in ../lib come first, also for other libraries, so that a bundle can bring its own.
string(APPEND CMAKE_EXE_LINKER_FLAGS " -Wl,--disable-new-dtags")
set(CMAKE_BUILD_RPATH $ORIGIN/../lib)

include(cmake/Dependencies.cmake)

# Without contraction, a function rounds alike whichever instruction set it was cloned for.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-math-errno>"
                    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>")
# GCC 12 warns wrongly about std::string (GCC bug 105651).
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict>)
if(OARLOCK_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Werror>)
endif()
if(OARLOCK_SANITIZE)
  # The definitions keep the layout of gRPC's and Abseil's types as their libraries have it.
  add_compile_definitions(NDEBUG GRPC_ASAN_SUPPRESSED GRPC_TSAN_SUPPRESSED)
  add_compile_options(-g1 -fsanitize=${OARLOCK_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${OARLOCK_SANITIZE})
endif()
add_link_options(-Wl,--as-needed)
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/generated)

# One library of the sources in a folder, but for those of the run-time modules. HOT folders hold inner loops.
function(oarlock_folder folder)
  cmake_parse_arguments(ARG "HOT" "" "" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/(main\\.cc|(arrow|cuda|nccl|s3)/[^/]*)$")
  cmake_path(GET folder FILENAME name)
  add_library(oarlock_${name} STATIC ${sources})
  target_link_libraries(oarlock_${name} PUBLIC ${ARG_UNPARSED_ARGUMENTS})
  if(ARG_HOT)
    target_compile_options(oarlock_${name} PRIVATE $<$<CONFIG:Release>:-O3> $<$<CONFIG:Sanitized>:-O1>)
  endif()
endfunction()

add_subdirectory(proto)
oarlock_folder(base HOT absl::statusor absl::strings absl::str_format absl::flat_hash_map
               absl::flat_hash_set absl::time spdlog::spdlog Threads::Threads ${CMAKE_DL_LIBS}
               $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
oarlock_folder(settings oarlock_base oarlock_proto)
oarlock_folder(framework oarlock_base oarlock_proto)
oarlock_folder(kernels HOT oarlock_framework Eigen3::Eigen ${DNNL_LIBRARY} ${GOMP_LIBRARY})
oarlock_folder(models oarlock_kernels)
oarlock_folder(data HOT oarlock_base oarlock_proto ${ZLIB_LIBRARY} ${ZSTD_LIBRARY} ${ISAL_LIBRARY}
               ${ICUUC_LIBRARY} ${ICUI18N_LIBRARY} ${SIMDJSON_LIBRARY} ${CMAKE_DL_LIBS})
oarlock_folder(table HOT oarlock_kernels)
oarlock_folder(metrics oarlock_base oarlock_proto $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
oarlock_folder(checkpoint oarlock_data oarlock_table oarlock_settings)
# The installed predictor takes no object from rpc that calls gRPC or Gloo.
oarlock_folder(rpc oarlock_base $<BUILD_INTERFACE:oarlock_services> absl::synchronization
               $<BUILD_INTERFACE:${GLOO_LIBRARY}> $<BUILD_INTERFACE:${CRYPTO_LIBRARY}>)
oarlock_folder(job oarlock_checkpoint oarlock_data oarlock_metrics oarlock_models
               $<BUILD_INTERFACE:${YAML_CPP_LIBRARIES}>)
oarlock_folder(init oarlock_job)
oarlock_folder(interop/paddle oarlock_kernels)
oarlock_folder(engine/plan oarlock_data oarlock_models)
oarlock_folder(engine/restore HOT oarlock_plan oarlock_job)
oarlock_folder(engine/step HOT oarlock_restore oarlock_rpc)
oarlock_folder(engine/gpu HOT oarlock_step ${CMAKE_DL_LIBS})
oarlock_folder(pserver oarlock_restore oarlock_rpc)
oarlock_folder(master oarlock_job)
oarlock_folder(tuning HOT oarlock_step oarlock_metrics)
oarlock_folder(trainer oarlock_tuning)
oarlock_folder(inference HOT oarlock_gpu oarlock_paddle)
oarlock_folder(interop/onnx oarlock_inference)
oarlock_folder(insight oarlock_inference oarlock_metrics)
oarlock_folder(runtime oarlock_master oarlock_pserver oarlock_trainer oarlock_gpu ${CIVETWEB_LIBRARY}
               ${PROMETHEUS_LIBRARY})
oarlock_folder(preflight oarlock_runtime)
oarlock_folder(report oarlock_insight oarlock_runtime)
oarlock_folder(launch oarlock_preflight)
oarlock_folder(cli oarlock_launch oarlock_init oarlock_onnx oarlock_report)
include(cmake/Onnx.cmake)

add_executable(oarlock cli/main.cc)
target_link_libraries(oarlock PRIVATE oarlock_cli)

include(cmake/Cuda.cmake)
include(cmake/Parquet.cmake)
include(cmake/S3.cmake)
include(cmake/Install.cmake)
add_subdirectory(capi)
add_subdirectory(python)
include(cmake/Package.cmake)

if(OARLOCK_FUZZ)
  add_subdirectory(tests/fuzz)
elseif(OARLOCK_TESTS)
  add_subdirectory(tests)
  # Scripts in bench run these.
  foreach(name read_rows read_steps simulated_members)
    add_executable(oarlock_${name} bench/${name}.cc)
    target_link_libraries(oarlock_${name} PRIVATE oarlock_launch)
  endforeach()
  # The example is a project of its own. It is compiled here for clang-tidy.
  add_library(oarlock_example OBJECT examples/cpp_model/main.cc)
  target_link_libraries(oarlock_example PRIVATE oarlock_builder)
endif()
