# picket-probe, and the programs that it executes. They pass bad arguments on purpose, which the C
# library's own checks would stop before the kernel saw them.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
set(CMAKE_CXX_FLAGS_RELEASE "-O0")
add_compile_options(-U_FORTIFY_SOURCE -fno-exceptions)

file(GLOB sources CONFIGURE_DEPENDS *.cc harness/*.cc)
add_executable(picket-probe ${sources})
target_link_libraries(picket-probe PRIVATE Threads::Threads)
target_link_options(picket-probe PRIVATE -static-libstdc++ -static-libgcc)

# One program, linked in each way that a loader must handle.
add_library(picket_probe_program OBJECT program/main.cc)
target_compile_options(picket_probe_program PRIVATE -fPIC)
function(probe_program kind)
  add_executable(picket-probe-${kind} $<TARGET_OBJECTS:picket_probe_program>)
  target_link_options(picket-probe-${kind} PRIVATE -Wl,--as-needed ${ARGN})
  add_dependencies(picket-probe picket-probe-${kind})
endfunction()
probe_program(static -static -no-pie)
probe_program(static-pie -static-pie)
probe_program(pie -pie)
probe_program(no-pie -no-pie)
probe_program(exec-stack -pie -Wl,-z,execstack)
