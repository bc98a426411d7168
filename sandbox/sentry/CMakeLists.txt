picket_library(sentry_host USES picket_sentry picket_sandbox)

# Static, since it runs in an empty root and must start quickly.
add_executable(picket-sentry main.cc)
target_link_libraries(picket-sentry PRIVATE picket_sentry_host)
target_link_options(picket-sentry PRIVATE -static-pie)
