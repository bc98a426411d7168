# Not picket_library: shim/ is another program.
file(GLOB sources CONFIGURE_DEPENDS *.cc bundle/*.cc)
list(FILTER sources EXCLUDE REGEX "main\\.cc$")
if(sources)
  add_library(picket_oci STATIC ${sources})
  target_link_libraries(picket_oci PUBLIC picket_sandbox picket_platform)
endif()

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/shim/CMakeLists.txt)
  add_subdirectory(shim)
endif()
