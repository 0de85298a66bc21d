# For `make coverage`. Only the product counts: the tests' programs run as they always do.
if(NOT VERBFAB_COVERAGE)
  return()
endif()

list(TRANSFORM VERBFAB_LAYERS PREPEND verbfab_ OUTPUT_VARIABLE libraries)
foreach(target IN LISTS libraries ITEMS verbfab verbfab-service verbfab-raw)
  # The preloaded library runs in its program's threads, which would lose each other's counts.
  target_compile_options(${target} PRIVATE --coverage -fprofile-update=atomic)
  target_link_options(${target} PUBLIC --coverage)
endforeach()
