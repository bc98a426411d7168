# The target "manuals": man pages and completions, in build/share/ as they are installed.

add_compile_options(-O0 -U_FORTIFY_SOURCE) # It runs once, for milliseconds.
picket_library(manuals USES picket_base)
add_executable(picket-manuals main.cc)
target_link_libraries(picket-manuals PRIVATE picket_manuals picket_grammar)
set_target_properties(picket-manuals PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)

string(TIMESTAMP date %Y-%m-%d UTC) # Or that of SOURCE_DATE_EPOCH.
set(share ${PROJECT_BINARY_DIR}/share)
add_custom_command(
  OUTPUT ${share}/man/man1/picket.1
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${share}
  COMMAND picket-manuals ${CMAKE_CURRENT_SOURCE_DIR} ${share} ${PROJECT_VERSION} ${date}
  DEPENDS picket-manuals completion.sh completion.zsh completion.fish picket.roff picket-oci.roff)
add_custom_target(manuals ALL DEPENDS ${share}/man/man1/picket.1)
install(DIRECTORY ${share}/ DESTINATION share)
