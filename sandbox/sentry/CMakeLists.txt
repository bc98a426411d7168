picket_library(sentry_host USES picket_sentry picket_sandbox)

# Compiles the seccomp filters: see filters.h.
add_executable(picket-filters filters_main.cc)
target_link_libraries(picket-filters PRIVATE picket_sentry_host)
set_target_properties(picket-filters PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)
set(filters ${PROJECT_BINARY_DIR}/generated/filters.cc)
add_custom_command(OUTPUT ${filters} COMMAND picket-filters ${filters} DEPENDS picket-filters)

# Static, since it runs in an empty root and must start quickly.
add_executable(picket-sentry main.cc ${filters})
target_link_libraries(picket-sentry PRIVATE picket_sentry_host)
target_link_options(picket-sentry PRIVATE -static-pie)
