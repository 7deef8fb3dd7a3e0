add_library(rnntlab_headers INTERFACE)
set_target_properties(rnntlab_headers PROPERTIES EXPORT_NAME headers)
target_include_directories(rnntlab_headers INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

rnntlab_find_sources(host_sources api/*.cpp gemm/cpu/product.cpp batch/*.cpp head/*.cpp lattice/*.cpp ops/*.cpp)
list(FILTER host_sources EXCLUDE REGEX "/cuda/")
add_library(rnntlab SHARED ${host_sources})
rnntlab_compile_by_folder(rnntlab)
rnntlab_compile_together(rnntlab_calls api/*.cpp batch/description.cpp ops/rnnt/description.cpp)
rnntlab_compile_together(rnntlab_transducer batch/boundary.cpp batch/check.cpp lattice/general/*.cpp ops/ctc/description.cpp
  head/*.cpp ops/linear_ctc/description.cpp ops/linear_ctc/lattice.cpp
  ops/joiner/description.cpp ops/joiner/lattice.cpp ops/joiner/write_mask.cpp ops/pruned/*.cpp ops/ranges/*.cpp ops/simple/*.cpp ops/tdt/*.cpp)
# GCC warns of its private types when it is not a unit's main file.
set_source_files_properties(ops/ctc/stream.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_library(rnntlab::rnntlab ALIAS rnntlab)
# A wheel cannot hold the links that a versioned name needs.
if(NOT SKBUILD)
  set_target_properties(rnntlab PROPERTIES SOVERSION 0)
endif()
target_link_libraries(rnntlab PUBLIC rnntlab_headers PRIVATE rnntlab_internal fmt::fmt-header-only)
target_compile_features(rnntlab INTERFACE $<INSTALL_INTERFACE:cxx_std_20>)
target_compile_definitions(rnntlab PRIVATE RNNTLAB_VERSION="${PROJECT_VERSION}")

# One copy of gemm/cpu/vector_code.cpp. The copies must be linked from the fewest instructions to the most, since the
# linker keeps the first copy of any inline function that they share. Eigen's own threads would allocate memory.
function(add_vector_code name)
  add_library(rnntlab_${name} OBJECT gemm/cpu/vector_code.cpp)
  target_link_libraries(rnntlab_${name} PRIVATE rnntlab_internal)
  target_compile_definitions(rnntlab_${name} PRIVATE RNNTLAB_VECTOR_CODE=k${name}Code Eigen=Eigen${name}
    EIGEN_DONT_PARALLELIZE EIGEN_STACK_ALLOCATION_LIMIT=262144)
  # GCC's own AVX-512 headers set off these two warnings.
  target_compile_options(rnntlab_${name} PRIVATE ${ARGN}
    "$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;-Wno-uninitialized>")
  target_link_libraries(rnntlab PRIVATE rnntlab_${name})
endfunction()
add_vector_code(Baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_vector_code(Avx2 -mavx2 -mfma)
  add_vector_code(Avx512 -mavx512f -mavx512dq -mfma)
endif()

if(NOT RNNTLAB_HAS_CUDA)
  return()
endif()

# Each binary has its own CUDA runtime, which can launch only that binary's kernels. So each has its own copy of this.
add_library(rnntlab_gpu STATIC gpu/description.cpp)
rnntlab_add_kernels(rnntlab_gpu gpu_kernels gpu/device.cu gpu/launch.cu)
target_include_directories(rnntlab_gpu PRIVATE . include)
target_link_libraries(rnntlab_gpu PRIVATE CUDA::cudart_static)
target_link_libraries(rnntlab_internal INTERFACE rnntlab_gpu)

# Linked into both libraries, so that libwarp_rnnt.so is one file that needs no other.
set(shared_sources batch/offsets.cu ops/rnnt/cuda/flow.cu ops/rnnt/cuda/read_scores.cu)
add_library(rnntlab_lattice OBJECT)
rnntlab_add_kernels(rnntlab_lattice lattice_kernels ${shared_sources})
target_link_libraries(rnntlab_lattice PRIVATE rnntlab_internal)

target_sources(rnntlab PRIVATE $<TARGET_OBJECTS:rnntlab_lattice>)

foreach(operation IN ITEMS rnnt ctc joiner linear_ctc)
  rnntlab_find_sources(kernels ops/${operation}/cuda/*.cu)
  list(FILTER kernels EXCLUDE REGEX "/sm90/|/portable")
  list(REMOVE_ITEM kernels ${shared_sources})
  rnntlab_add_kernels(rnntlab ${operation}_kernels ${kernels})
  rnntlab_find_sources(launching_sources ops/${operation}/cuda/*.cpp)
  target_sources(rnntlab PRIVATE ${launching_sources})
endforeach()
# Each takes as long to compile as the rest of its operation.
rnntlab_find_sources(jobs ops/*/cuda/portable.cu)
target_sources(rnntlab PRIVATE ${jobs})

# The wgmma kernels need sm_90a, and must not be compiled for the build's other architectures.
set(architectures ${CMAKE_CUDA_ARCHITECTURES})
if(architectures STREQUAL "native")
  set(architectures ${CMAKE_CUDA_ARCHITECTURES_NATIVE})
endif()
list(FILTER architectures INCLUDE REGEX "^(90|all)")
if(architectures)
  rnntlab_find_sources(jobs ops/*/cuda/sm90/wgmma.cu)
  add_library(rnntlab_wgmma STATIC ${jobs})
  set_target_properties(rnntlab_wgmma PROPERTIES CUDA_ARCHITECTURES OFF)
  target_compile_options(rnntlab_wgmma PRIVATE "SHELL:-gencode arch=compute_90a,code=sm_90a")
  target_link_libraries(rnntlab_wgmma PRIVATE rnntlab_internal)
  target_link_libraries(rnntlab PRIVATE rnntlab_wgmma)
  target_compile_definitions(rnntlab PRIVATE RNNTLAB_HAS_WGMMA)
endif()

rnntlab_find_sources(kernels batch/cuda/*.cu lattice/general/cuda/*.cu ops/ranges/cuda/*.cu ops/simple/cuda/*.cu)
rnntlab_add_kernels(rnntlab transducer_kernels ${kernels})

add_library(warp_rnnt SHARED $<TARGET_OBJECTS:rnntlab_lattice> compat/warp_rnnt.cpp)
rnntlab_add_kernels(warp_rnnt compat_kernels compat/gather_scatter.cu compat/log_recursion.cu)
target_link_libraries(warp_rnnt PRIVATE rnntlab_internal fmt::fmt-header-only)
target_include_directories(warp_rnnt INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/compat> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/warp_rnnt>)
