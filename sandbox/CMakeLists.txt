set_source_files_properties(registries.cc PROPERTIES COMPILE_DEFINITIONS
                            "TOML_EXCEPTIONS=0;TOML_ENABLE_FORMATTERS=0;TOML_HEADER_ONLY=1")
# sentry/ is another program, not part of the monitor.
picket_library(sandbox FOLDERS cgroup review
               USES picket_base picket_wire picket_policy picket_fs ${CRYPTO})

add_subdirectory(sentry)
