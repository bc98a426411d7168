# Not picket_library: shim/ is another program.
file(GLOB sources CONFIGURE_DEPENDS *.cc bundle/*.cc monitor/*.cc)
list(FILTER sources EXCLUDE REGEX "main\\.cc$")
add_library(picket_oci STATIC ${sources})
target_link_libraries(picket_oci PUBLIC picket_sandbox picket_platform)
set_source_files_properties(command_line.cc PROPERTIES COMPILE_DEFINITIONS
                            "PICKET_VERSION=\"${PROJECT_VERSION}\"")

add_executable(picket-oci main.cc)
target_link_libraries(picket-oci PRIVATE picket_oci)
target_link_options(picket-oci PRIVATE -static-libstdc++ -static-libgcc -Wl,--as-needed)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/shim/CMakeLists.txt)
  add_subdirectory(shim)
endif()
