set_source_files_properties(options.cc PROPERTIES COMPILE_DEFINITIONS
                            "TOML_EXCEPTIONS=0;TOML_ENABLE_FORMATTERS=0;TOML_HEADER_ONLY=1")
set_source_files_properties(actions.cc service.cc PROPERTIES COMPILE_DEFINITIONS
                            "PICKET_VERSION=\"${PROJECT_VERSION}\"")
picket_library(shim USES picket_base ${PROTOBUF_LITE})
picket_messages(picket_shim)
# The shim only waits for others, and its messages are slow to compile at -O2.
if(NOT sanitizers)
  target_compile_options(picket_shim PRIVATE -O1)
endif()

add_executable(containerd-shim-picket-v1 main.cc)
target_link_libraries(containerd-shim-picket-v1 PRIVATE picket_shim)
target_link_options(containerd-shim-picket-v1 PRIVATE -static-libstdc++ -static-libgcc
                    -Wl,--as-needed)
