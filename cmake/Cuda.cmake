# The CUDA back end: lib/liboarlock_cuda.so, which the program loads at run time.
set(OARLOCK_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF, or AUTO if the toolkit is found")
if(NOT OARLOCK_CUDA)
  return()
endif()

find_package(CUDAToolkit 13 QUIET)
if(CUDAToolkit_FOUND)
  find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
  find_library(NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})
endif()
foreach(needed CUDAToolkit_FOUND CUDNN_INCLUDE_DIR CUDNN_LIBRARY NCCL_INCLUDE_DIR NCCL_LIBRARY)
  if(NOT ${needed})
    set(problem "The CUDA back end needs CUDA 13, cuDNN 9 and NCCL, but ${needed} is not set")
    if(NOT OARLOCK_CUDA STREQUAL "AUTO")
      message(FATAL_ERROR ${problem})
    endif()
    message(NOTICE "${problem}; building for CPUs only")
    return()
  endif()
endforeach()

# Newer cards compile the PTX of the last one.
set(CMAKE_CUDA_ARCHITECTURES 80-real 90 CACHE STRING "The GPUs to compile for")
set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
enable_language(CUDA)
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)  # CMake learns this in 3.25.2.
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_EXTENSIONS OFF)
set(CMAKE_CUDA_FLAGS_RELEASE "-O2 -DNDEBUG")

# The tests link these objects to emulated libraries too.
file(GLOB host_sources CONFIGURE_DEPENDS kernels/cuda/*.cc rpc/nccl/*.cc engine/gpu/cuda/*.cc)
add_library(oarlock_cuda_host OBJECT ${host_sources})
target_include_directories(oarlock_cuda_host SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS}
                           ${CUDNN_INCLUDE_DIR} ${NCCL_INCLUDE_DIR})
target_link_libraries(oarlock_cuda_host PUBLIC oarlock_kernels)
target_link_options(oarlock_cuda_host PUBLIC LINKER:--no-undefined LINKER:--exclude-libs,ALL)

file(GLOB OARLOCK_CUDA_KERNELS CONFIGURE_DEPENDS kernels/cuda/*.cu)
add_library(oarlock_cuda MODULE ${OARLOCK_CUDA_KERNELS})
target_link_libraries(oarlock_cuda PRIVATE oarlock_cuda_host CUDA::cublasLt ${CUDNN_LIBRARY}
                      ${NCCL_LIBRARY})
# With no fused multiply-add and no denormals, the optimizers round as they do on the CPU. So
# trainers on both kinds of device keep the same dense weights.
target_compile_options(oarlock_cuda PRIVATE --extended-lambda --expt-relaxed-constexpr
                       --fmad=false --ftz=true -lineinfo -Xcompiler=-fvisibility=hidden
                       $<$<BOOL:${OARLOCK_WERROR}>:--Werror=all-warnings>)
add_dependencies(oarlock oarlock_cuda)
