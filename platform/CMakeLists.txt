add_subdirectory(loader)

picket_library(platform USES picket_base ${SECCOMP})
target_sources(picket_platform PRIVATE loader_image.S)
set(loader ${CMAKE_CURRENT_BINARY_DIR}/loader/picket-loader)
set_source_files_properties(loader_image.S PROPERTIES OBJECT_DEPENDS ${loader}
                            COMPILE_DEFINITIONS LOADER_FILE="${loader}")
# ccache cannot see what .incbin reads.
set_target_properties(picket_platform PROPERTIES ASM_COMPILER_LAUNCHER "")
add_dependencies(picket_platform picket-loader)
