# An object library, so that the tests can link code whose symbols the shared library hides.
rnntlab_find_sources(sources *.cpp)
list(FILTER sources EXCLUDE REGEX "^cuda/|^operation")
add_library(rnntlab_joiner OBJECT ${sources})
target_sources(rnntlab PRIVATE operation.cpp)
target_link_libraries(rnntlab PRIVATE rnntlab_joiner)
target_link_libraries(rnntlab_joiner PUBLIC rnntlab_internal PRIVATE fmt::fmt-header-only)
# The CPU code shares out its products itself. Eigen's own threads would allocate memory.
target_compile_definitions(rnntlab_joiner PRIVATE EIGEN_DONT_PARALLELIZE)

if(NOT RNNTLAB_HAS_CUDA)
  target_sources(rnntlab_joiner PRIVATE cuda/absent.cpp)
  return()
endif()

# Most of nvcc's time for a small file goes on headers, once for each architecture. So the kernels are one unit.
file(GLOB kernels CONFIGURE_DEPENDS cuda/*.cu)
list(TRANSFORM kernels REPLACE ".+" "#include \"\\0\"")
list(JOIN kernels "\n" includes)
file(CONFIGURE OUTPUT kernels.cu CONTENT "@includes@\n" @ONLY)
target_sources(rnntlab_joiner PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/kernels.cu cuda/plan.cpp cuda/run.cpp)
target_compile_definitions(rnntlab_joiner INTERFACE RNNTLAB_JOINER_HAS_CUDA)

# The wgmma kernels need sm_90a, and must not be compiled for the build's other architectures.
set(architectures ${CMAKE_CUDA_ARCHITECTURES})
if(architectures STREQUAL "native")
  set(architectures ${CMAKE_CUDA_ARCHITECTURES_NATIVE})
endif()
list(FILTER architectures INCLUDE REGEX "^(90|all)")
if(architectures)
  add_library(rnntlab_joiner_wgmma STATIC cuda/sm90/wgmma.cu)
  set_target_properties(rnntlab_joiner_wgmma PROPERTIES CUDA_ARCHITECTURES OFF)
  target_compile_options(rnntlab_joiner_wgmma PRIVATE "SHELL:-gencode arch=compute_90a,code=sm_90a")
  target_link_libraries(rnntlab_joiner_wgmma PRIVATE rnntlab_internal)
  target_link_libraries(rnntlab_joiner PUBLIC rnntlab_joiner_wgmma)
else()
  target_sources(rnntlab_joiner PRIVATE cuda/sm90/absent.cpp)
endif()
