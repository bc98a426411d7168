set_source_files_properties(command_line.cc PROPERTIES COMPILE_DEFINITIONS
                            "PICKET_VERSION=\"${PROJECT_VERSION}\"")
set_source_files_properties(install_toml.cc policy/settings.cc PROPERTIES COMPILE_DEFINITIONS
                            "TOML_EXCEPTIONS=0;TOML_ENABLE_FORMATTERS=0;TOML_HEADER_ONLY=1")
picket_library(cli USES picket_sandbox)

add_executable(picket main.cc)
target_link_libraries(picket PRIVATE picket_cli)
target_link_options(picket PRIVATE -static-libstdc++ -static-libgcc -Wl,--as-needed)
