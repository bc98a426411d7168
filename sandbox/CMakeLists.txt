# Not picket_library: a subfolder is another program, not part of the monitor.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(picket_sandbox STATIC ${sources})
target_link_libraries(picket_sandbox PUBLIC picket_base picket_wire picket_fs)

add_subdirectory(sentry)
