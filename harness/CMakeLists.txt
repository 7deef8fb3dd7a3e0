set(commit_source ${CMAKE_CURRENT_BINARY_DIR}/build_commit.cpp)
add_custom_target(rnntlab_commit BYPRODUCTS ${commit_source} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DSOURCE_DIR=${PROJECT_SOURCE_DIR} -DOUTPUT=${commit_source}
          -P ${PROJECT_SOURCE_DIR}/cmake/write_commit.cmake)

add_library(rnntlab_harness STATIC
  ${commit_source}
  files.cpp
  result.cpp
  text.cpp
  cases/batch.cpp
  cases/case_folder.cpp
  cases/case_spec.cpp
  cases/lengths.cpp
  cases/lengths_file.cpp
  cases/npy.cpp
  cases/random.cpp
  cases/score_patterns.cpp
  cases/sweep.cpp
  checks/gradient_audit.cpp
  checks/judge.cpp
  checks/oracle.cpp
  checks/path_audit.cpp
  checks/tolerance.cpp
  checks/verifier.cpp
  loaders/adapter.cpp
  loaders/catalogue.cpp
  loaders/library.cpp
  loaders/plugin.cpp
  loaders/reference_backend.cpp
  loaders/warp_ctc.cpp
  loaders/warp_rnnt.cpp
  loaders/warp_transducer.cpp
  run/aligning.cpp
  run/device.cpp
  run/host_device.cpp
  run/placement.cpp
  run/trial.cpp
  sweeps/diagnosis.cpp
  sweeps/run.cpp
  sweeps/runner.cpp
  sweeps/service.cpp
  sweeps/worker.cpp)
add_dependencies(rnntlab_harness rnntlab_commit)
target_link_libraries(rnntlab_harness PUBLIC rnntlab rnntlab_internal rnntlab_reference nlohmann_json::nlohmann_json)

if(RNNTLAB_HAS_CUDA)
  target_sources(rnntlab_harness PRIVATE run/cuda_device.cpp run/delay.cu)
else()
  target_sources(rnntlab_harness PRIVATE run/no_cuda_device.cpp)
endif()
rnntlab_compile_by_folder(rnntlab_harness)
