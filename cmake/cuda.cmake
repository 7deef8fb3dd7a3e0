# Sets RNNTLAB_HAS_CUDA.
set(RNNTLAB_HAS_CUDA OFF)
if(NOT RNNTLAB_CUDA)
  return()
endif()

# The wheels put their libraries in lib/, where nvcc does not look, and have no libcudart.so for CMake to find.
if(RNNTLAB_CUDA STREQUAL "pip")
  execute_process(COMMAND_ERROR_IS_FATAL ANY OUTPUT_VARIABLE CUDAToolkit_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE
    COMMAND ${Python_EXECUTABLE} -c
      "from importlib.metadata import distribution; print(distribution('nvidia-cuda-nvcc').locate_file('nvidia/cu13'))")
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_ROOT}/bin/nvcc)
  set(CMAKE_CUDA_FLAGS_INIT -L${CUDAToolkit_ROOT}/lib)
  set(CUDA_CUDART ${CUDAToolkit_ROOT}/lib/libcudart.so.13 CACHE FILEPATH "The CUDA runtime")
endif()

# NVIDIA's installers leave nvcc off the PATH.
if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  find_program(RNNTLAB_NVCC nvcc PATHS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES bin)
  if(NOT RNNTLAB_NVCC AND RNNTLAB_CUDA STREQUAL "AUTO")
    message(STATUS "No CUDA toolkit was found: building for the CPU alone")
    return()
  endif()
  set(CMAKE_CUDA_COMPILER ${RNNTLAB_NVCC})
endif()

find_package(CUDAToolkit 12.0 QUIET)
if(NOT CUDAToolkit_FOUND)
  if(RNNTLAB_CUDA STREQUAL "AUTO")
    message(WARNING "The CUDA toolkit is older than 12.0, or incomplete: building for the CPU alone")
    return()
  endif()
  message(FATAL_ERROR "RNNTLAB_CUDA is ${RNNTLAB_CUDA}, but no CUDA toolkit of version 12.0 or later was found")
endif()

# sm_86 and sm_89 run the sm_80 code. A card with no code of its own compiles the sm_90 PTX.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(architectures 75-real 80-real 90)
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND architectures 100-real 120-real)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "GPU architectures to build for")
endif()
enable_language(CUDA)
set(RNNTLAB_HAS_CUDA ON)

# CMake knows nvcc's C++20 flag only from 3.25.2, and Debian 12 has 3.25.1.
if(CMAKE_VERSION VERSION_LESS 3.25.2)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()
set(CMAKE_CUDA_STANDARD 20)

# Flushing subnormals makes an unlikely cell's posteriors exactly 0, and such a row of logits is not read again.
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-ftz=true>")
