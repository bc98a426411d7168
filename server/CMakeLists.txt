add_subdirectory(mcp)

# Beast is slow to compile, and has macros of its own.
set_source_files_properties(http/parser.cc PROPERTIES COMPILE_DEFINITIONS BOOST_BEAST_USE_STD_STRING_VIEW)
set(openapi ${PROJECT_SOURCE_DIR}/docs/openapi.json)
set_source_files_properties(openapi.S PROPERTIES OBJECT_DEPENDS ${openapi} COMPILE_DEFINITIONS
                            "PICKET_OPENAPI=\"${openapi}\"")
picket_library(server USES picket_sandbox ${SSL} ${CRYPTO} ${SQLITE})

# A program of its own, to keep all this out of the start of `picket run`.
add_executable(picket-server main.cc openapi.S)
target_link_libraries(picket-server PRIVATE picket_server)
