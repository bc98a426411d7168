# The targets are objects, since nothing names them. They are part of the unit tests and, with
# PICKET_FUZZ, of picket-fuzz.
file(GLOB sources CONFIGURE_DEPENDS *.cc ../packets/*.cc)
list(FILTER sources EXCLUDE REGEX "main\\.cc$")
# The loader's side of the fast lane.
list(APPEND sources ${PROJECT_SOURCE_DIR}/platform/loader/lane_reader.cc)
set(libraries picket_archive picket_gate picket_oci picket_sentry picket_server picket_shim)

# Never built: it gives the lint and editors a command for each source.
add_library(fuzz_apart OBJECT EXCLUDE_FROM_ALL ${sources} main.cc)
target_link_libraries(fuzz_apart PRIVATE ${libraries})

if(NOT PICKET_FUZZ)
  picket_batches(sources fuzz ${sources})
endif()
add_library(fuzz_targets OBJECT ${sources})
target_compile_options(fuzz_targets PRIVATE -O0 -U_FORTIFY_SOURCE)
target_link_libraries(fuzz_targets PUBLIC ${libraries})
if(TARGET library_headers)
  target_precompile_headers(fuzz_targets REUSE_FROM library_headers)
endif()

if(PICKET_FUZZ)
  add_executable(picket-fuzz main.cc ../support/loopback.cc ../support/scratch.cc ../support/tree.cc)
  target_compile_options(picket-fuzz PRIVATE -O0)
  target_link_libraries(picket-fuzz PRIVATE fuzz_targets -fsanitize=fuzzer)
endif()
