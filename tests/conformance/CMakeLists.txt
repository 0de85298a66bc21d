# The suite uses libibverbs and nothing of verbfab's, so it runs on any device.
file(GLOB sources CONFIGURE_DEPENDS *.c harness/*.c cases/*.c)
add_executable(verbfab-conformance ${sources})
set_target_properties(verbfab-conformance PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_include_directories(verbfab-conformance PRIVATE .)
target_link_libraries(verbfab-conformance PRIVATE ${IBVERBS_LIBRARY} Threads::Threads)

set(suite $<TARGET_FILE:verbfab-conformance> --quiet)

# Runs the suite on a private fabric as conformance.NAME. FABRIC gives options of `verbfab run`, and
# SUITE gives the suite's arguments. A LONG test runs only in `make test-long`.
function(add_conformance_test name)
  cmake_parse_arguments(PARSE_ARGV 1 given LONG "" "FABRIC;SUITE")
  set(gate "")
  set(timeout_s 300)
  if(given_LONG)
    set(gate sh -c "test -n \"$VERBFAB_LONG_TESTS\" && exec \"$@\" || exit 77" long)
    set(timeout_s 900)
  endif()
  add_test(NAME conformance.${name}
           COMMAND ${gate} ${PROJECT_BINARY_DIR}/bin/verbfab run --private ${given_FABRIC} --
                   ${suite} ${given_SUITE})
  set_tests_properties(conformance.${name} PROPERTIES
                       LABELS conformance TIMEOUT ${timeout_s} SKIP_RETURN_CODE 77)
endfunction()

add_conformance_test(default)
add_conformance_test(share_memory FABRIC --share-memory)
add_conformance_test(packet FABRIC --path packet)
add_conformance_test(service_share_memory FABRIC --path service --share-memory)
add_conformance_test(service LONG FABRIC --path service)
add_conformance_test(packet_share_memory LONG FABRIC --path packet --share-memory)
add_conformance_test(tapped LONG FABRIC --capture /dev/null --fault "drop rate=0")
add_conformance_test(mlx5_ib_tapped LONG FABRIC --adapter mlx5 --link-layer ib --capture /dev/null
                     --fault "drop rate=0" SUITE --mlx5)
add_conformance_test(hns FABRIC --adapter hns SUITE --hns)
add_conformance_test(hns_service FABRIC --adapter hns --path service SUITE --hns)
add_conformance_test(hns_packet LONG FABRIC --adapter hns --path packet SUITE --hns)
add_conformance_test(hns_unhooked FABRIC --adapter hns SUITE --hns)
set_tests_properties(conformance.hns_unhooked PROPERTIES ENVIRONMENT VERBFAB_HOOKS=off)
add_conformance_test(mlx5 FABRIC --adapter mlx5 SUITE --mlx5 --gid-index 3)
add_conformance_test(mlx5_ib_packet FABRIC --adapter mlx5 --link-layer ib --path packet SUITE --mlx5)
if(can_be_timed)
  add_conformance_test(timed LONG FABRIC --timed)
  add_conformance_test(mlx5_timed LONG FABRIC --timed --adapter mlx5 SUITE --mlx5 --gid-index 3)
endif()
add_conformance_test(mlx5_packet LONG FABRIC --adapter mlx5 --path packet SUITE --mlx5)
add_conformance_test(mlx5_ib LONG FABRIC --adapter mlx5 --link-layer ib SUITE --mlx5)
add_conformance_test(mlx5_share_memory LONG FABRIC --adapter mlx5 --share-memory SUITE --mlx5)
add_conformance_test(mlx5_large LONG FABRIC --adapter mlx5 SUITE --mlx5 --large)
add_conformance_test(mlx5_unhooked LONG FABRIC --adapter mlx5 SUITE --mlx5)
set_tests_properties(conformance.mlx5_unhooked PROPERTIES ENVIRONMENT VERBFAB_HOOKS=off)
add_conformance_test(lossy FABRIC --fault "drop rate=0.02" --seed 1
                     SUITE --lossy integrity. rdma. atomic. ordering. send.)
add_conformance_test(seldom_lossy LONG FABRIC --fault "drop rate=0.001" --seed 1
                     SUITE --lossy integrity. rdma. atomic. ordering. send.)
add_conformance_test(chaos FABRIC --chaos --seed 1 SUITE --chaos qp_drain.)
add_conformance_test(chaos_all LONG FABRIC --chaos --seed 2 SUITE --chaos)
add_conformance_test(small_mtu FABRIC --mtu 1024 SUITE path.)
add_conformance_test(xrc_packet FABRIC --adapter hns --path packet SUITE xrc.)
add_conformance_test(xrc_service FABRIC --adapter hns --path service SUITE xrc.)
add_conformance_test(limits SUITE --large limit.max_qp_ limit.deepest_)
add_conformance_test(large LONG SUITE --large)
add_conformance_test(large_share_memory LONG FABRIC --share-memory SUITE --large)
add_conformance_test(large_packet LONG FABRIC --path packet SUITE --large)
add_conformance_test(large_service LONG FABRIC --path service SUITE --large)

# Checks the suite's own expectations against the kernel's driver, where the VM is at hand.
add_test(NAME conformance.soft_roce
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/in-vm
                 ${PROJECT_SOURCE_DIR}/../shared/reference/rxe-vm ${suite} --soft-roce
         # The guest has an empty /tmp, but it sees the working directory wherever that is.
         WORKING_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set_tests_properties(conformance.soft_roce PROPERTIES
                     LABELS conformance TIMEOUT 300 PROCESSORS 2 SKIP_RETURN_CODE 77)
