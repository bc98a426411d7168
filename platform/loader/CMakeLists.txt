# Freestanding and position-independent, with no relocations: nothing would apply them.
add_executable(picket-loader entry.S lane_answers.cc lane_patch.cc lane_reader.cc loader_main.cc)
target_compile_options(picket-loader PRIVATE -O2 -ffreestanding -fno-builtin -fno-exceptions
                       -fno-rtti -fno-stack-protector -fno-asynchronous-unwind-tables
                       -fno-jump-tables -fno-sanitize=all -fvisibility=hidden -mno-sse -mno-mmx
                       -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS)
target_link_options(picket-loader PRIVATE -nostdlib -static-pie -s -fno-sanitize=all
                    -Wl,-z,norelro,--build-id=none -T ${CMAKE_CURRENT_SOURCE_DIR}/loader.ld)
set_target_properties(picket-loader PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/loader.ld)
