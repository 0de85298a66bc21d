# One static library, verbfab_NAME, for each folder of src/. It may include and link only what it
# USES, and that must stand above it. scripts/check_layers.py reads these declarations too.
function(verbfab_library name)
  cmake_parse_arguments(PARSE_ARGV 1 library "" "" "USES;STILL_USES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  list(APPEND library_USES ${library_STILL_USES})
  list(TRANSFORM library_USES PREPEND verbfab_)

  add_library(verbfab_${name} STATIC ${sources})
  set_target_properties(verbfab_${name} PROPERTIES LINK_INTERFACE_MULTIPLICITY 4)
  target_compile_options(verbfab_${name} PRIVATE ${LTO_COMPILE_OPTIONS})
  # Only for quoted names, since the system has a net/ too.
  target_compile_options(verbfab_${name} PUBLIC -iquote${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(verbfab_${name} PUBLIC ${library_USES} Threads::Threads)
  set(VERBFAB_LAYERS ${VERBFAB_LAYERS} ${name} PARENT_SCOPE)
endfunction()

verbfab_library(base)

verbfab_library(proto USES base)

verbfab_library(topology USES base proto)

verbfab_library(routing USES base topology)

verbfab_library(datapath USES base proto)

verbfab_library(check USES base datapath)

verbfab_library(core USES base proto datapath check)

verbfab_library(providers USES base datapath core)

verbfab_library(net USES base proto topology datapath core STILL_USES providers fault mgmt)

verbfab_library(fault USES base proto topology datapath core net STILL_USES mgmt)

verbfab_library(mgmt USES base proto topology routing datapath core net fault)

verbfab_library(uapi USES base proto topology datapath core check providers net fault mgmt)

verbfab_library(client USES base proto topology routing providers net fault mgmt)

verbfab_library(service USES base proto topology datapath core providers net fault mgmt uapi client)

verbfab_library(preload USES base proto datapath providers STILL_USES core check uapi)

verbfab_library(cli USES base proto topology routing datapath fault mgmt client)

# It defines open, write and their kin, which fortified headers would replace.
target_compile_options(verbfab_preload PRIVATE -U_FORTIFY_SOURCE)
