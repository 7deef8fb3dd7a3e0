add_library(rnntlab_headers INTERFACE)
set_target_properties(rnntlab_headers PROPERTIES EXPORT_NAME headers)
target_include_directories(rnntlab_headers INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

add_library(rnntlab SHARED
  core/backend.cpp
  core/c_api.cpp
  core/ctc_stream.cpp
  core/registry.cpp
  core/validation.cpp
  cpu/ctc_backend.cpp
  cpu/lattice.cpp
  cpu/rnnt_backend.cpp
  cpu/rows.cpp)
add_library(rnntlab::rnntlab ALIAS rnntlab)
# A wheel cannot hold the links that a versioned name needs.
if(NOT SKBUILD)
  set_target_properties(rnntlab PROPERTIES SOVERSION 0)
endif()
target_link_libraries(rnntlab PUBLIC rnntlab_headers PRIVATE rnntlab_internal)
target_compile_features(rnntlab INTERFACE $<INSTALL_INTERFACE:cxx_std_20>)
target_compile_definitions(rnntlab PRIVATE RNNTLAB_VERSION="${PROJECT_VERSION}")

if(NOT RNNTLAB_HAS_CUDA)
  target_sources(rnntlab PRIVATE cuda/absent.cpp)
  return()
endif()

# Linked into both libraries, so that libwarp_rnnt.so is one file that needs no other.
add_library(rnntlab_lattice OBJECT cuda/flow.cu cuda/read_scores.cu)
target_link_libraries(rnntlab_lattice PRIVATE rnntlab_internal)

target_sources(rnntlab PRIVATE
  $<TARGET_OBJECTS:rnntlab_lattice>
  cuda/align.cu
  cuda/baseline.cu
  cuda/ctc_align.cu
  cuda/ctc_backend.cpp
  cuda/ctc_lattice.cu
  cuda/ctc_rows.cu
  cuda/offsets.cu
  cuda/rnnt_backend.cpp
  cuda/sweep.cu
  cuda/write_gradients.cu)

add_library(warp_rnnt SHARED
  $<TARGET_OBJECTS:rnntlab_lattice>
  compat/gather_scatter.cu
  compat/log_sweep.cu
  compat/warp_rnnt.cpp
  core/validation.cpp)
target_link_libraries(warp_rnnt PRIVATE rnntlab_internal)
target_include_directories(warp_rnnt INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/compat> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/warp_rnnt>)
