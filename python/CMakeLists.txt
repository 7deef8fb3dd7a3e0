find_package(Python 3.10 COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT} QUIET)
if(NOT Python_FOUND)
  message(FATAL_ERROR "Python's headers are missing. On Debian or Ubuntu:\n  sudo apt-get install python3-dev")
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "nanobind is missing:\n  ${Python_EXECUTABLE} -m pip install nanobind")
endif()

# Two modules, so that a training run loads the loss library and nothing of the harness. From Python 3.12 on, a
# wheel uses the stable ABI, and so serves later versions too.
nanobind_add_module(_losses STABLE_ABI NB_SUPPRESS_WARNINGS NOMINSIZE
  native/call.cpp native/ctc_stream.cpp native/float64.cpp native/losses.cpp native/options.cpp native/torch.cpp)
set_target_properties(_losses PROPERTIES UNITY_BUILD ON)
target_link_libraries(_losses PRIVATE rnntlab rnntlab_reference)
target_include_directories(_losses PRIVATE ${PROJECT_SOURCE_DIR}/backends)
set(native_modules _losses)
if(RNNTLAB_HARNESS)
  nanobind_add_module(_harness STABLE_ABI NB_SUPPRESS_WARNINGS native/harness.cpp)
  target_link_libraries(_harness PRIVATE rnntlab_cli)
  list(APPEND native_modules _harness)
endif()
# nanobind names its library after the ABI that it chose.
get_directory_property(nanobind_library BUILDSYSTEM_TARGETS)
list(FILTER nanobind_library INCLUDE REGEX "^nanobind")
target_compile_options(${nanobind_library} PRIVATE -w)

# A package in the build folder that imports as it stands, for the tests.
set(package ${PROJECT_BINARY_DIR}/python/rnntlab)
set_target_properties(${native_modules} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
if(NOT SKBUILD)
  set_property(TARGET ${native_modules} APPEND PROPERTY INSTALL_RPATH "$ORIGIN/../../lib")
endif()
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/rnntlab rnntlab/*.py)
foreach(module IN LISTS modules)
  get_filename_component(folder ${package}/${module} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/rnntlab/${module} ${package}/${module} SYMBOLIC)
endforeach()

install(TARGETS ${native_modules} rnntlab LIBRARY DESTINATION rnntlab COMPONENT python EXCLUDE_FROM_ALL NAMELINK_SKIP)
