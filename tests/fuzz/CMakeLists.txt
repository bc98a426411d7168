# The targets are objects, since nothing names them. With PICKET_FUZZ, all of the build is for
# libFuzzer; without it they are part of the unit tests.
file(GLOB sources CONFIGURE_DEPENDS *.cc ../packets/*.cc)
list(FILTER sources EXCLUDE REGEX "main\\.cc$")
add_library(fuzz_targets OBJECT ${sources})
target_link_libraries(fuzz_targets PUBLIC picket_packet)

add_library(fuzz_main OBJECT main.cc)
if(PICKET_FUZZ)
  add_executable(picket-fuzz)
  target_link_libraries(picket-fuzz PRIVATE fuzz_main fuzz_targets -fsanitize=fuzzer)
endif()
