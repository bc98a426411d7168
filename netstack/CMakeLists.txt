# gate/ is an executable of its own, and no part of the sentry.
file(GLOB sources CONFIGURE_DEPENDS *.cc dns/*.cc info/*.cc)
add_library(picket_netstack STATIC ${sources})
target_link_libraries(picket_netstack PUBLIC picket_base picket_wire)
