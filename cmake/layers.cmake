# One static library, verbfab_NAME, for each folder of src/. It may include and link only what it
# USES, and that must stand above it. scripts/check_layers.py reads these declarations too.
# A library FOLDER_PART takes from FOLDER the files whose names begin with PART.
function(verbfab_library name)
  cmake_parse_arguments(PARSE_ARGV 1 library "" "" "USES;STILL_USES")
  string(REPLACE _ / pattern ${name})
  if(pattern STREQUAL name)
    string(APPEND pattern /)
  endif()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${pattern}*.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  list(APPEND library_USES ${library_STILL_USES})
  list(TRANSFORM library_USES PREPEND verbfab_)

  add_library(verbfab_${name} STATIC ${sources})
  if(name MATCHES "(.+)_")
    get_target_property(rest verbfab_${CMAKE_MATCH_1} SOURCES)
    list(REMOVE_ITEM rest ${sources})
    set_target_properties(verbfab_${CMAKE_MATCH_1} PROPERTIES SOURCES "${rest}")
  endif()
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

verbfab_library(providers USES base datapath)
verbfab_library(providers_driver USES base proto datapath core providers)
verbfab_library(providers_program USES base datapath providers)

verbfab_library(net USES base proto topology datapath core)

verbfab_library(fault USES base proto datapath core net)

verbfab_library(mgmt USES base proto topology routing datapath core providers net fault)

verbfab_library(uapi USES base proto topology datapath core check providers_driver net fault mgmt)

verbfab_library(client USES base proto topology routing providers net fault mgmt)

verbfab_library(service USES base proto topology datapath core providers net fault mgmt uapi client)

verbfab_library(preload USES base proto datapath check providers providers_program)

verbfab_library(cli USES base proto topology routing datapath fault mgmt client)

# It defines open, write and their kin, which fortified headers would replace.
target_compile_options(verbfab_preload PRIVATE -U_FORTIFY_SOURCE)
