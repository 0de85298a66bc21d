cmake_minimum_required(VERSION 3.20)
project(verbfab VERSION 0.1.0 LANGUAGES C)

option(VERBFAB_TESTS "Build the tests and the benchmark programs" OFF)
option(VERBFAB_LTO "Optimise the service and the preloaded library at link time" ON)
option(VERBFAB_WERROR "Treat compiler warnings as errors" OFF)
set(VERBFAB_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=, such as address,undefined")

include(cmake/compiler.cmake)
include(cmake/layers.cmake)
include(cmake/manual.cmake)
include(cmake/products.cmake)
include(cmake/package.cmake)

if(VERBFAB_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
