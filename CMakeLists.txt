cmake_minimum_required(VERSION 3.25)
project(picket VERSION 0.1.0 LANGUAGES CXX ASM)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  message(FATAL_ERROR "Picket runs on x86-64 Linux only.")
endif()

option(PICKET_WERROR "Treat warnings as errors" OFF)
option(PICKET_TESTS "Build the tests and benchmarks" ON)

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)

# A folder uses only those before it.
add_subdirectory(base)
add_subdirectory(wire)
add_subdirectory(policy)
add_subdirectory(platform)
add_subdirectory(fs)
add_subdirectory(netstack)
add_subdirectory(netstack/gate)
add_subdirectory(sentry)
add_subdirectory(sandbox)
add_subdirectory(runsc-shim)
add_subdirectory(cli)

if(PICKET_TESTS)
  enable_testing()
  add_subdirectory(bench)
  add_subdirectory(tests)
  add_subdirectory(tests/mock_sentry)
endif()
