picket_library(archive USES picket_sandbox ${ARCHIVE})

# A program of its own, since libarchive brings many shared libraries.
add_executable(picket-archive main.cc)
target_link_libraries(picket-archive PRIVATE picket_archive)
