# A driver and the programs that it torments. They use the stock libraries and nothing of verbfab's.
add_custom_target(soak-programs)

function(add_soak_program name pattern)
  file(GLOB sources CONFIGURE_DEPENDS ${pattern})
  add_executable(${name} board.c message.c ${sources})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ../programs)
  target_include_directories(${name} PRIVATE . ../programs)
  target_link_libraries(${name} PRIVATE ${ARGN})
  add_dependencies(soak-programs ${name})
endfunction()

add_soak_program(soak driver/*.c)
add_soak_program(soak-verbs verbs/*.c ${IBVERBS_LIBRARY} ${MLX5_LIBRARY})
add_soak_program(soak-usnic usnic.c ${FABRIC_LIBRARY})
add_soak_program(soak-frames "frames.c;driver/tracer.c" ${FABRIC_LIBRARY})
