# Tests are found by their file names, so a new one needs no entry here.
#   unit/LAYER/NAME_test.c   a cmocka program, run as unit.LAYER.NAME
#   unit/LAYER/NAME.c        a fixture, linked into that layer's programs
#   FOLDER/NAME_test.py      a unittest script, run as FOLDER.NAME; exit status 77 means skipped
#   programs/NAME.c          a verbs program for those scripts, built as tests/programs/NAME
#   bugs/NAME.c              a bug and its twin, built as tests/bugs/NAME and run by bugs.twins
find_library(CMOCKA_LIBRARY cmocka REQUIRED)

add_custom_target(unit-tests)

set(unit_timeout_s 120)
if(CMAKE_CROSSCOMPILING)
  set(unit_timeout_s 3600)
endif()

file(GLOB unit_folders RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/unit CONFIGURE_DEPENDS unit/*)
list(FILTER unit_folders EXCLUDE REGEX "\\.")

foreach(layer IN LISTS unit_folders)
  # A test may build a whole fabric around what it tests.
  set(libraries verbfab_service)
  if(layer MATCHES "^(preload|cli|client)$")
    set(libraries verbfab_${layer})
  elseif(layer STREQUAL timed)
    set(libraries verbfab_base)
  endif()

  file(GLOB fixture_sources CONFIGURE_DEPENDS unit/${layer}/*.c)
  list(FILTER fixture_sources EXCLUDE REGEX "_test\\.c$")
  set(fixtures "")
  if(fixture_sources)
    set(fixtures unit_${layer}_fixtures)
    add_library(${fixtures} OBJECT ${fixture_sources})
    target_include_directories(${fixtures} PRIVATE unit)
    target_link_libraries(${fixtures} PUBLIC ${libraries})
  endif()

  file(GLOB sources CONFIGURE_DEPENDS unit/${layer}/*_test.c)
  foreach(source IN LISTS sources)
    string(REGEX REPLACE ".*/(.*)_test\\.c$" "unit.${layer}.\\1" name ${source})
    add_executable(${name} ${source})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY unit)
    target_include_directories(${name} PRIVATE unit)
    target_compile_definitions(${name} PRIVATE VERBFAB_SHARED="${PROJECT_SOURCE_DIR}/../shared")
    target_link_libraries(${name} PRIVATE
                          ${fixtures} ${libraries} program_libraries ${CMOCKA_LIBRARY})
    add_dependencies(unit-tests ${name})
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES
                         LABELS unit TIMEOUT ${unit_timeout_s} SKIP_RETURN_CODE 77)
  endforeach()
endforeach()

# The interpreter alone, since the rest of its library would take over the test's calls.
target_sources(unit.timed.machine PRIVATE
               "$<FILTER:$<TARGET_OBJECTS:verbfab_timed>,INCLUDE,/spin/(machine|shadow|instruction)\\.c>")

# The other tests need stock clients, which are this machine's.
if(CMAKE_CROSSCOMPILING)
  return()
endif()

find_library(IBVERBS_LIBRARY ibverbs REQUIRED)
find_library(IBUMAD_LIBRARY ibumad REQUIRED)
find_library(RDMACM_LIBRARY rdmacm REQUIRED)
find_library(MLX5_LIBRARY mlx5 REQUIRED)
find_library(FABRIC_LIBRARY fabric REQUIRED)
# The system's interpreter is the one that sees the distribution's Python packages.
find_program(VERBFAB_PYTHON python3 HINTS /usr/bin REQUIRED)

# A program that uses the stock libraries and nothing of verbfab's.
function(add_verbs_program prefix source target_variable)
  get_filename_component(name ${source} NAME_WE)
  set(target ${prefix}.${name})
  add_executable(${target} ${source})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY programs)
  target_link_libraries(${target} PRIVATE
                        ${IBVERBS_LIBRARY} ${RDMACM_LIBRARY} ${IBUMAD_LIBRARY} Threads::Threads)
  if(name MATCHES "^datagram")
    target_link_libraries(${target} PRIVATE ${FABRIC_LIBRARY})
  endif()
  if(name MATCHES "^mlx5")
    target_link_libraries(${target} PRIVATE ${MLX5_LIBRARY})
  endif()
  set(${target_variable} ${target} PARENT_SCOPE)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS programs/*.c)
foreach(source IN LISTS sources)
  add_verbs_program(program ${source} target)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS bugs/*.c)
foreach(source IN LISTS sources)
  add_verbs_program(bug ${source} target)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY bugs)
  target_compile_options(${target} PRIVATE -g)
endforeach()

if(NOT VERBFAB_SANITIZE)
  target_compile_options(program.threads PRIVATE -fsanitize=thread)
  target_link_options(program.threads PRIVATE -fsanitize=thread)
endif()

# Users build their own copies. These meet the compiler's warnings and the linter.
add_verbs_program(example ${PROJECT_SOURCE_DIR}/examples/greetings.c target)
add_verbs_program(example ${PROJECT_SOURCE_DIR}/examples/gpu_buffer.c target)
add_verbs_program(example ${PROJECT_SOURCE_DIR}/examples/ctest/courier.c target)
add_verbs_program(example ${PROJECT_SOURCE_DIR}/examples/failover/ledger.c target)
add_verbs_program(example ${PROJECT_SOURCE_DIR}/examples/failover/failover_test.c target)
target_link_libraries(${target} PRIVATE libverbfab)

# Its test builds it in several ways.
add_verbs_program(check check/traced.c target)

add_subdirectory(fuzz)
add_subdirectory(mpi)
add_subdirectory(soak)
add_subdirectory(ucp)

# Only x86-64 can trap its time stamp counter.
string(COMPARE EQUAL "${CMAKE_SYSTEM_PROCESSOR}" x86_64 can_be_timed)

file(GLOB scripts CONFIGURE_DEPENDS */*_test.py)
foreach(script IN LISTS scripts)
  string(REGEX REPLACE ".*/(.*)/(.*)_test\\.py$" "\\1.\\2" name ${script})
  add_test(NAME ${name} COMMAND ${VERBFAB_PYTHON} ${script} -v)
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77 ENVIRONMENT
                       "VERBFAB_BUILD=${PROJECT_BINARY_DIR};PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}")
  if(name MATCHES "^timed\\." AND NOT can_be_timed)
    set_tests_properties(${name} PROPERTIES DISABLED ON)
  endif()
  # A client and its server both spin while they wait.
  if(name MATCHES "^clients\\.|^mlx5\\.(clients|ucx)$")
    set_tests_properties(${name} PROPERTIES PROCESSORS 2)
  endif()
endforeach()

# These take many minutes under `make test-long`, which configures the build before it runs.
if(DEFINED ENV{VERBFAB_LONG_TESTS})
  set_tests_properties(unit.transport.schedules wire.soft_roce timed.mpi PROPERTIES TIMEOUT 3600)
endif()

file(GLOB conformance CONFIGURE_DEPENDS conformance/CMakeLists.txt)
if(conformance)
  add_subdirectory(conformance)
endif()
