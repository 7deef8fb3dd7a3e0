if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# So that a build folder, or an installed tree, can be moved as a whole.
set(CMAKE_INSTALL_RPATH "$ORIGIN;$ORIGIN/../lib;$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
# Otherwise CMake pads a built binary's search path with empty entries, to leave room for the installed one. The loader
# reads an empty entry as the working directory, and would run any library that it found there.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${RNNTLAB_WERROR})

# Never -ffast-math: the conventions for NaN and infinity, and the two-sum, depend on IEEE arithmetic.
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow;-Wpedantic>")
# A switch that misses a new topology or activation would compute another one in its place.
add_compile_options($<$<COMPILE_LANGUAGE:C,CXX>:-Werror=switch>)

if(RNNTLAB_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  # The instrumentation makes GCC see uninitialised values inside <regex>.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  add_link_options(-fsanitize=address,undefined)
endif()

# GCC 12 sees overlapping copies in ordinary std::string code (GCC bug 105329).
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict>)
endif()

find_program(RNNTLAB_CCACHE ccache)
foreach(language IN ITEMS C CXX CUDA)
  if(RNNTLAB_CCACHE AND NOT DEFINED CMAKE_${language}_COMPILER_LAUNCHER)
    set(CMAKE_${language}_COMPILER_LAUNCHER ${RNNTLAB_CCACHE})
  endif()
endforeach()

# Lists the files under the current folder that match the patterns, so that a new file needs no line here.
function(rnntlab_find_sources variable)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${ARGN})
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

# Compiles each folder of a target as one unit. Most of the harness's build time is the JSON, fmt and Eigen headers.
function(rnntlab_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "^[a-z0-9_/]+\\.cpp$")
  list(FILTER sources EXCLUDE REGEX "^/")
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${target}_${folder})
  endforeach()
endfunction()

# Makes one unit of the files that match the patterns, across folders. It follows rnntlab_compile_by_folder.
function(rnntlab_compile_together unit)
  rnntlab_find_sources(sources ${ARGN})
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${unit})
endfunction()

# Adds CUDA files to a target as one unit. Most of nvcc's time for a small file goes on headers, once for each
# architecture. Names in the files' unnamed namespaces must therefore differ.
function(rnntlab_add_kernels target unit)
  set(includes "")
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR}/backends)
    string(APPEND includes "#include \"${source}\"\n")
  endforeach()
  file(CONFIGURE OUTPUT ${unit}.cu CONTENT "@includes@" @ONLY)
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${unit}.cu)
endfunction()

# For code whose own speed does not matter. AddressSanitizer then calls its checks, and does not write each one inline.
function(rnntlab_build_quickly target optimisation)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:${optimisation}>)
  if(RNNTLAB_SANITIZE)
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>)
  endif()
endfunction()
