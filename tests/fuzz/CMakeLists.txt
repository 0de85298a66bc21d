# Fuzzers are found by their file names.
#   NAME_fuzz.c   a libFuzzer target, built and run as fuzz.NAME; see fuzz.h
#   NAME.dict     its dictionary, and seeds/NAME/ its first inputs; both are optional
#   OTHER.c       a fixture. A target may use those of the unit tests too
#   preload/      the fixtures of fuzz.preload, which has no others
file(GLOB sources CONFIGURE_DEPENDS *_fuzz.c)
file(GLOB preload_sources CONFIGURE_DEPENDS preload/*.c)
file(GLOB fixture_sources CONFIGURE_DEPENDS *.c)
list(FILTER fixture_sources EXCLUDE REGEX "_fuzz\\.c$")
include_directories(.. ../unit)

add_library(fuzz_fixtures STATIC EXCLUDE_FROM_ALL ${fixture_sources})
target_link_libraries(fuzz_fixtures PUBLIC verbfab_cli verbfab_service program_libraries ${CMOCKA_LIBRARY})
foreach(layer IN LISTS unit_folders)
  if(TARGET unit_${layer}_fixtures)
    target_sources(fuzz_fixtures PRIVATE $<TARGET_OBJECTS:unit_${layer}_fixtures>)
  endif()
endforeach()

if(NOT VERBFAB_FUZZ)
  # Never built. It tells clang-tidy how the targets are compiled.
  add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL ${sources} ${preload_sources})
  target_link_libraries(fuzz_sources PRIVATE fuzz_fixtures)
  return()
endif()

# The parsers alone, since the rest of their libraries would take over the fuzzer's calls.
set(preload_parsers
    preload/settings.c preload/children/environment.c preload/devices/umad.c
    preload/memory/census.c preload/memory/maps.c preload/network/netdev.c
    preload/network/route_answer.c preload/paths/pattern_calls.c preload/paths/redirect.c
    preload/verbs/verbs_ioctl.c timed/spin/instruction.c timed/spin/machine.c timed/spin/shadow.c)
list(TRANSFORM preload_parsers PREPEND ${PROJECT_SOURCE_DIR}/src/)

add_custom_target(fuzzers)
foreach(source IN LISTS sources)
  string(REGEX REPLACE ".*/(.*)_fuzz\\.c$" "fuzz.\\1" name ${source})
  add_executable(${name} ${source})
  if(name STREQUAL fuzz.preload)
    target_sources(${name} PRIVATE fuzz.c choices.c ${preload_sources} ${preload_parsers})
    target_link_libraries(${name} PRIVATE verbfab_datapath program_libraries)
  else()
    target_link_libraries(${name} PRIVATE fuzz_fixtures)
  endif()
  target_link_options(${name} PRIVATE -fsanitize=fuzzer LINKER:--undefined=LLVMFuzzerInitialize)
  add_dependencies(fuzzers ${name})
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run $<TARGET_FILE:${name}>)
  set_tests_properties(${name} PROPERTIES LABELS fuzz)
endforeach()
