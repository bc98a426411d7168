# Not picket_library: sentry/ is another program, not part of the monitor.
file(GLOB sources CONFIGURE_DEPENDS *.cc cgroup/*.cc review/*.cc)
add_library(picket_sandbox STATIC ${sources})
target_link_libraries(picket_sandbox PUBLIC picket_base picket_wire picket_policy picket_fs
                      ${CRYPTO})
set_source_files_properties(registries.cc PROPERTIES COMPILE_DEFINITIONS
                            "TOML_EXCEPTIONS=0;TOML_ENABLE_FORMATTERS=0;TOML_HEADER_ONLY=1")

add_subdirectory(sentry)
