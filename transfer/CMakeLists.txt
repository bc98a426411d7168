picket_library(transfer USES picket_base picket_wire)

# Static, since it runs in any root.
add_executable(picket-helper helper_main.cc)
target_link_libraries(picket-helper PRIVATE picket_transfer)
target_link_options(picket-helper PRIVATE -static-pie)
