picket_library(grammar USES picket_cli)
target_compile_definitions(picket_grammar PRIVATE "PICKET_VERSION=\"${PROJECT_VERSION}\"")
