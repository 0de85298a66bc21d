# An MPI program that checks its own results. It uses MPI and nothing of verbfab's.
find_package(MPI COMPONENTS C)
if(MPI_C_FOUND)
  file(GLOB sources CONFIGURE_DEPENDS *.c)
  add_executable(mpi-check ${sources})
  set_target_properties(mpi-check PROPERTIES RUNTIME_OUTPUT_DIRECTORY ../programs)
  target_link_libraries(mpi-check PRIVATE MPI::MPI_C)
endif()
