add_subdirectory(mcp)
