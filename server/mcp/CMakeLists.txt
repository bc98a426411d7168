picket_library(mcp USES picket_sandbox)
target_compile_definitions(picket_mcp PRIVATE "PICKET_VERSION=\"${PROJECT_VERSION}\"")
