find_package(benchmark CONFIG REQUIRED)

picket_library(bench USES picket_base)

add_executable(picket-bench main.cc)
target_link_libraries(picket-bench PRIVATE picket_bench)

# What picket-bench runs under each peer to time single calls.
add_executable(picket-bench-calls calls_main.cc)
target_link_libraries(picket-bench-calls PRIVATE picket_bench benchmark::benchmark)
add_dependencies(picket-bench picket-bench-calls)
