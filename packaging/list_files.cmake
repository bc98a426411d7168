# Run by `cmake --install`: lists what it installed, from the prefix, for whoever removes it. CMake's
# own list stays in the build, where every later installation, test and package replaces it.
cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX NORMALIZE OUTPUT_VARIABLE prefix)
if(NOT CMAKE_INSTALL_PREFIX) # The script has stripped the slash of "/".
  set(prefix /)
endif()
set(names share/picket/files)
foreach(path ${CMAKE_INSTALL_MANIFEST_FILES})
  cmake_path(ABSOLUTE_PATH path NORMALIZE)
  cmake_path(RELATIVE_PATH path BASE_DIRECTORY "${prefix}")
  list(APPEND names ${path})
endforeach()
list(JOIN names "\n" text)
file(WRITE "$ENV{DESTDIR}${prefix}/share/picket/files" "${text}\n")
