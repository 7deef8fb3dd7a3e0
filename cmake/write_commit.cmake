# Run at each build. It touches OUTPUT only when the commit has changed, so it causes no other rebuilds.
# A copy of the source without its history can be told its commit.
set(commit "$ENV{RNNTLAB_COMMIT}")
if(NOT commit AND EXISTS ${SOURCE_DIR}/.git)
  execute_process(COMMAND git describe --always --dirty --abbrev=10 --exclude=* WORKING_DIRECTORY ${SOURCE_DIR}
    OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT commit)
  set(commit unknown)
endif()
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT
  "namespace rnntlab::harness {\nconst char* build_commit() { return \"${commit}\"; }\n}\n")
