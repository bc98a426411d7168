set_source_files_properties(install_toml.cc policy/settings.cc PROPERTIES COMPILE_DEFINITIONS
                            "TOML_EXCEPTIONS=0;TOML_ENABLE_FORMATTERS=0;TOML_HEADER_ONLY=1")
# None of this is hot, and all of it counts in the memory of a sandbox that runs alone.
if(NOT sanitizers)
  add_compile_options(-Os)
endif()
picket_library(cli USES picket_sandbox picket_mcp)
add_subdirectory(grammar)

add_executable(picket main.cc)
target_link_libraries(picket PRIVATE picket_grammar)
target_link_options(picket PRIVATE -static-libstdc++ -static-libgcc -Wl,--as-needed)
