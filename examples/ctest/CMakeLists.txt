# A project that tests its RDMA program under verbfab, which must be on the PATH:
#   cmake -S . -B build && cmake --build build && ctest --test-dir build --output-on-failure
cmake_minimum_required(VERSION 3.20)
project(courier LANGUAGES C)

find_package(Threads REQUIRED)
add_executable(courier courier.c)
target_link_libraries(courier PRIVATE rdmacm ibverbs Threads::Threads)

enable_testing()
find_program(VERBFAB verbfab REQUIRED)

# The arguments after the name are verbfab's. Each test has a fabric of its own, so `ctest -j` is safe.
function(add_fabric_test name)
  add_test(NAME ${name} COMMAND ${VERBFAB} ${ARGN} -- $<TARGET_FILE:courier>)
  set_tests_properties(${name} PROPERTIES TIMEOUT 120)
endfunction()

add_fabric_test(roce run --private --check=strict)
add_fabric_test(infiniband run --private --check=strict --topology fat-tree:4,2)
add_fabric_test(slow_adapter run --private --check=strict --fault late)
add_fabric_test(lost_ack run --private --fault "drop opcode=ack nth=1")
add_fabric_test(error_paths sweep)

add_fabric_test(failed_send run --private --fault "complete status=RETRY_EXC_ERR opcode=send")
set_tests_properties(failed_send PROPERTIES PASS_REGULAR_EXPRESSION "the send failed")
