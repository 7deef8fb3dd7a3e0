add_library(rnntlab_cli STATIC
  command_line.cpp
  folder_commands.cpp
  options.cpp
  profile_command.cpp
  report_commands.cpp
  sweep_commands.cpp)
target_link_libraries(rnntlab_cli PUBLIC rnntlab_benchmarks rnntlab_reports PRIVATE CLI11::CLI11)

add_executable(rnntlab_command main.cpp)
set_target_properties(rnntlab_command PROPERTIES OUTPUT_NAME rnntlab)
target_link_libraries(rnntlab_command PRIVATE rnntlab_cli)
rnntlab_compile_by_folder(rnntlab_cli)
rnntlab_optimise_lightly(rnntlab_cli)
