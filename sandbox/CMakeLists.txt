set_source_files_properties(registries.cc PROPERTIES COMPILE_DEFINITIONS
                            "TOML_EXCEPTIONS=0;TOML_ENABLE_FORMATTERS=0;TOML_HEADER_ONLY=1")
# The sentry uses only this one, and must not link the rest: it is static, and they look up users.
set_source_files_properties(paths.cc PROPERTIES COMPILE_DEFINITIONS ALONE)
picket_library(sandbox USES picket_base picket_wire picket_policy picket_fs picket_transfer ${CRYPTO})

add_subdirectory(sentry)
