# Compiles the markup and style sheets of src/cli into the command, as the table of cli/markup.h.
file(GLOB_RECURSE embedded CONFIGURE_DEPENDS src/cli/*.html src/cli/*.svg src/cli/*.css)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${embedded})

set(rows "")
foreach(path ${embedded})
  get_filename_component(name ${path} NAME)
  file(READ ${path} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  string(APPEND rows "\t{ \"${name}\", \"${bytes}\" },\n")
endforeach()

file(CONFIGURE OUTPUT embedded_files.c CONTENT [[
#include "cli/markup.h"

const struct embedded_file embedded_files[] = {
@rows@	{ 0 },
};
]] @ONLY)
target_sources(verbfab_cli PRIVATE ${PROJECT_BINARY_DIR}/embedded_files.c)
