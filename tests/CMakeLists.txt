add_library(textbook OBJECT plugins/textbook_ctc.cpp plugins/textbook_rnnt.cpp)
target_link_libraries(textbook PRIVATE rnntlab_internal)

function(add_test_library name source)
  add_library(${name} MODULE plugins/${source})
  target_link_libraries(${name} PRIVATE rnntlab_internal textbook)
  target_compile_definitions(${name} PRIVATE ${ARGN})
  add_dependencies(rnntlab_tests ${name})
endfunction()

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
add_executable(rnntlab_tests ${sources})
target_link_libraries(rnntlab_tests PRIVATE rnntlab_benchmarks rnntlab_reports GTest::gtest_main)
# The library hides its copies of the vector code.
foreach(copy IN ITEMS Baseline Avx2 Avx512)
  target_link_libraries(rnntlab_tests PRIVATE $<TARGET_NAME_IF_EXISTS:rnntlab_${copy}>)
endforeach()
rnntlab_build_quickly(rnntlab_tests -O0)
set_target_properties(rnntlab_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 15)
add_dependencies(rnntlab_tests rnntlab_command)

add_executable(rnntlab_with_toy toy/toy_op.cpp ${PROJECT_SOURCE_DIR}/cli/main.cpp)
target_link_libraries(rnntlab_with_toy PRIVATE rnntlab_cli)
rnntlab_build_quickly(rnntlab_with_toy -O0)
add_dependencies(rnntlab_tests rnntlab_with_toy)

add_test_library(second second_version.cpp)
target_link_libraries(second PRIVATE rnntlab)
add_test_library(shortcuts shortcuts.cpp)
target_link_libraries(shortcuts PRIVATE rnntlab)
add_test_library(wrong wrong.cpp)
add_test_library(fatal fatal.cpp)
add_test_library(joiners joiners.cpp)
target_link_libraries(joiners PRIVATE rnntlab_reference)
add_test_library(transducer peer_lookalike.cpp)
add_test_library(transducer_fork peer_lookalike.cpp FORK)
add_test_library(ctc peer_lookalike.cpp CTC)
add_test_library(first_version unusable.c FIRST_VERSION)
add_test_library(partial unusable.c PARTIAL)
add_test_library(no_interface unusable.c)

if(RNNTLAB_HAS_CUDA)
  add_test_library(wrong_gpu wrong_gpu.cu)
  target_link_libraries(wrong_gpu PRIVATE rnntlab)
  rnntlab_find_sources(cuda_sources cuda/*.cpp)
  target_sources(rnntlab_tests PRIVATE ${cuda_sources})
  target_link_libraries(rnntlab_tests PRIVATE warp_rnnt)
endif()

add_custom_command(TARGET rnntlab_tests POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${CMAKE_CURRENT_SOURCE_DIR}/data ${PROJECT_BINARY_DIR}/test-data)

include(GoogleTest)
gtest_discover_tests(rnntlab_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)

# A program without the sanitizers' runtime cannot load a library built with it.
if(NOT RNNTLAB_SANITIZE)
  add_test(NAME InstalledPackage.BuildsTheExamples
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/installed_package.sh ${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/examples)
endif()
add_test(NAME Binaries.NeverSearchTheWorkingDirectory
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/search_paths.sh ${PROJECT_BINARY_DIR})
