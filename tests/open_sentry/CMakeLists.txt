# picket-sentry's own objects, with the guest's filter replaced by the linker. No program in bin/
# has any of this.
add_executable(open_sentry open_table.cc $<TARGET_OBJECTS:picket-sentry>)
target_link_libraries(open_sentry PRIVATE picket_sentry_host)
target_link_options(open_sentry PRIVATE -static-pie
                    -Wl,--wrap=_ZN6picket7sandbox19CompiledGuestFilterERKNS_6sentry8TrappingE)
set_target_properties(open_sentry PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
