find_package(Threads REQUIRED)
find_package(PkgConfig QUIET)
find_package(absl CONFIG QUIET)
find_package(Protobuf QUIET)
find_package(spdlog CONFIG QUIET)
find_package(Eigen3 CONFIG QUIET)
find_package(yaml-cpp CONFIG QUIET)
find_package(nlohmann_json CONFIG QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(grpc QUIET IMPORTED_TARGET grpc++)
endif()
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin)
find_path(CLI11_INCLUDE_DIR CLI/CLI.hpp)
find_path(XXHASH_INCLUDE_DIR xxhash.h)
# The CMake files of these two ask for OpenCL, MPI and other things that Oarlock does not use.
find_library(DNNL_LIBRARY dnnl)
find_library(GLOO_LIBRARY gloo)
find_library(ZLIB_LIBRARY z)
find_library(ZSTD_LIBRARY zstd)
find_library(ISAL_LIBRARY isal)
find_library(UTF8PROC_LIBRARY utf8proc)
# The OpenMP library that oneDNN uses, whichever compiler builds Oarlock.
find_library(GOMP_LIBRARY gomp HINTS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES})

set(missing)
foreach(needed PKG_CONFIG_FOUND absl_FOUND Protobuf_FOUND Protobuf_PROTOC_EXECUTABLE spdlog_FOUND
               Eigen3_FOUND yaml-cpp_FOUND nlohmann_json_FOUND grpc_FOUND GRPC_CPP_PLUGIN
               CLI11_INCLUDE_DIR XXHASH_INCLUDE_DIR DNNL_LIBRARY GLOO_LIBRARY GOMP_LIBRARY
               ZLIB_LIBRARY ZSTD_LIBRARY ISAL_LIBRARY UTF8PROC_LIBRARY)
  if(NOT ${needed})
    string(REGEX REPLACE "_(FOUND|LIBRARY|INCLUDE_DIR|EXECUTABLE)$" "" name ${needed})
    list(APPEND missing ${name})
  endif()
endforeach()
if(missing)
  list(JOIN missing ", " missing)
  message(FATAL_ERROR "System packages are missing: ${missing}. Run scripts/setup in a clone of "
                      "Oarlock. It installs them on Debian, and lists them elsewhere.")
endif()
