set_source_files_properties(command_line.cc PROPERTIES COMPILE_DEFINITIONS
                            "PICKET_VERSION=\"${PROJECT_VERSION}\"")
# shim/ is another program.
picket_library(oci USES picket_sandbox picket_platform)

add_executable(picket-oci main.cc)
target_link_libraries(picket-oci PRIVATE picket_oci)
target_link_options(picket-oci PRIVATE -static-libstdc++ -static-libgcc -Wl,--as-needed)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/shim/CMakeLists.txt)
  add_subdirectory(shim)
endif()
