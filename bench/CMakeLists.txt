# Each programs/NAME.c is a verbs program for a section, built as bench/programs/NAME.
add_custom_target(bench-programs)

file(GLOB sources CONFIGURE_DEPENDS programs/*.c)
list(FILTER sources EXCLUDE REGEX "/(mpi|ucx)_speed\\.c$")
foreach(source IN LISTS sources)
  add_verbs_program(bench ${source} target)
  target_include_directories(${target} PRIVATE ../tests/programs)
  add_dependencies(bench-programs ${target})
endforeach()

add_dependencies(bench-programs program.mlx5_devx)
target_link_libraries(bench.libfabric_speed PRIVATE ${FABRIC_LIBRARY})

find_path(UCP_INCLUDE_DIR ucp/api/ucp.h)
if(UCP_INCLUDE_DIR)
  add_verbs_program(bench programs/ucx_speed.c target)
  target_link_libraries(${target} PRIVATE ucp ucs)
  add_dependencies(bench-programs ${target})
endif()

find_package(MPI COMPONENTS C)
if(MPI_C_FOUND)
  add_verbs_program(bench programs/mpi_speed.c target)
  target_link_libraries(${target} PRIVATE MPI::MPI_C)
  add_dependencies(bench-programs ${target} collectives)
endif()
