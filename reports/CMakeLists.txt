add_library(rnntlab_reports STATIC
  charts.cpp
  comparison.cpp
  documents.cpp
  html.cpp
  merge.cpp
  summaries.cpp
  svg.cpp
  table.cpp
  timing_tables.cpp)
target_link_libraries(rnntlab_reports PUBLIC rnntlab_harness)
rnntlab_compile_by_folder(rnntlab_reports)
rnntlab_optimise_lightly(rnntlab_reports)
