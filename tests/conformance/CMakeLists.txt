# The suite uses libibverbs and nothing of verbfab's, so it runs on any device.
file(GLOB sources CONFIGURE_DEPENDS *.c harness/*.c cases/*.c)
add_executable(verbfab-conformance ${sources})
set_target_properties(verbfab-conformance PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_include_directories(verbfab-conformance PRIVATE .)
target_link_libraries(verbfab-conformance PRIVATE ${IBVERBS_LIBRARY} Threads::Threads)

set(suite $<TARGET_FILE:verbfab-conformance> --quiet)

# Checks the suite's own expectations against the kernel's driver, where the VM is at hand.
add_test(NAME conformance.soft_roce
         COMMAND sh -c "test -x \"$0\" || exit 77; exec \"$0\" --timeout 280 -- \"$@\""
                 ${PROJECT_SOURCE_DIR}/../shared/reference/rxe-vm ${suite} --soft-roce)
set_tests_properties(conformance.soft_roce PROPERTIES
                     LABELS conformance TIMEOUT 300 PROCESSORS 2 SKIP_RETURN_CODE 77)
