# The command, the service, the preloaded library and its helper. The build tree and an installation
# have the same layout, because the command finds the others relative to itself.
set(PRIVATE_DIR lib/verbfab)

# What the programs may use and the preloaded library may not.
add_library(program_libraries INTERFACE)
target_link_libraries(program_libraries INTERFACE m ${CMAKE_DL_LIBS})

foreach(name jansson mnl isal pcap unistring expat)
  string(TOUPPER ${name}_LIBRARY variable)
  find_library(${variable} ${name})
  if(NOT ${variable})
    message(FATAL_ERROR "lib${name} is missing: install lib${name}-dev, or run `make packages`")
  endif()
  target_link_libraries(program_libraries INTERFACE ${${variable}})
endforeach()

# The command loads libdw only when it has a call stack to print.
find_path(DW_HEADERS elfutils/libdwfl.h NO_CMAKE_FIND_ROOT_PATH)
if(NOT DW_HEADERS)
  message(FATAL_ERROR "libdw is missing: install libdw-dev, or run `make packages`")
endif()

add_custom_target(product)

function(add_product target directory)
  set_target_properties(${target} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${directory}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${directory})
  add_dependencies(product ${target})
  install(TARGETS ${target} DESTINATION ${directory})
endfunction()

add_executable(verbfab src/cli/main.c)
target_link_libraries(verbfab PRIVATE verbfab_cli program_libraries)
add_product(verbfab bin)

add_executable(verbfab-service src/service/main.c)
target_link_libraries(verbfab-service PRIVATE verbfab_service program_libraries)
set_target_properties(verbfab-service PROPERTIES OPTIMISE_AT_LINK ON)
add_product(verbfab-service ${PRIVATE_DIR})

# Nothing calls an interposer by name, so all objects go in.
add_library(verbfab-preload MODULE $<TARGET_OBJECTS:verbfab_preload>)
target_link_libraries(verbfab-preload PRIVATE verbfab_preload ${CMAKE_DL_LIBS})
# Binding a symbol at its first call takes more stack than a whole post may.
target_link_options(verbfab-preload PRIVATE LINKER:--no-undefined LINKER:-z,now
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/preload/versions.map)
set_target_properties(verbfab-preload PROPERTIES OPTIMISE_AT_LINK ON)
add_product(verbfab-preload ${PRIVATE_DIR})

# A timed fabric preloads this too. Of the first library it takes only what library.h declares.
add_library(verbfab-timed MODULE $<TARGET_OBJECTS:verbfab_timed>
            src/preload/library.c src/preload/settings.c)
target_link_libraries(verbfab-timed PRIVATE verbfab_base ${CMAKE_DL_LIBS})
target_link_options(verbfab-timed PRIVATE LINKER:--no-undefined LINKER:-z,now)
set_target_properties(verbfab-timed PROPERTIES OPTIMISE_AT_LINK ON)
add_product(verbfab-timed ${PRIVATE_DIR})

# The helper serves a program's raw system calls with the library's own interposers.
add_executable(verbfab-raw src/raw/main.c $<TARGET_OBJECTS:verbfab_preload>)
target_link_libraries(verbfab-raw PRIVATE verbfab_raw ${CMAKE_DL_LIBS})
target_link_options(verbfab-raw PRIVATE
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/preload/versions.map)
add_product(verbfab-raw ${PRIVATE_DIR})

configure_file(scripts/demo ${PRIVATE_DIR}/verbfab-demo COPYONLY)
install(PROGRAMS scripts/demo DESTINATION ${PRIVATE_DIR} RENAME verbfab-demo)
