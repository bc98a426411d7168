picket_library(sentry USES picket_platform picket_fs picket_netstack)

# Prints docs/syscalls.md.
add_executable(picket-syscall-docs table/docs_main.cc)
target_link_libraries(picket-syscall-docs PRIVATE picket_sentry)
set_target_properties(picket-syscall-docs PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)
