# Three executables in build/tests/: unit_tests, of the libraries; e2e_tests, of the programs; and
# engine_tests, of those under container engines.

find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/probes/CMakeLists.txt)
  add_subdirectory(probes)
endif()
add_subdirectory(open_sentry)

# Tests spend their time in other processes, and take three times as long to compile optimised.
add_compile_options(-O0 -U_FORTIFY_SOURCE)
# They are all built alike, so that one precompiled header serves.
add_compile_options(-fPIC -fpch-preprocess)
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)

# The targets of the folders added before this one, and of the given ones.
function(targets_in result)
  set(all)
  get_property(added DIRECTORY ${PROJECT_SOURCE_DIR} PROPERTY SUBDIRECTORIES)
  list(REMOVE_ITEM added ${CMAKE_CURRENT_SOURCE_DIR})
  list(APPEND added ${ARGN})
  while(added)
    list(POP_FRONT added folder)
    get_property(targets DIRECTORY ${folder} PROPERTY BUILDSYSTEM_TARGETS)
    get_property(children DIRECTORY ${folder} PROPERTY SUBDIRECTORIES)
    list(APPEND all ${targets})
    list(APPEND added ${children})
  endwhile()
  set(${result} ${all} PARENT_SCOPE)
endfunction()

get_property(test_program_folders DIRECTORY PROPERTY SUBDIRECTORIES)
targets_in(all_targets ${test_program_folders})
foreach(target ${all_targets})
  get_target_property(type ${target} TYPE)
  if(type STREQUAL "EXECUTABLE")
    list(APPEND programs ${target})
  elseif(type STREQUAL "STATIC_LIBRARY" AND target MATCHES "^picket_")
    list(APPEND libraries ${target})
  endif()
endforeach()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cc)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC picket_base GTest::gmock GTest::gtest)
# The sanitizers cannot run in a static or confined program, so their tests start the ordinary ones.
set(programs_folder ${PROJECT_BINARY_DIR})
if(sanitizers)
  set(programs_folder ${PROJECT_SOURCE_DIR}/build)
endif()
set_source_files_properties(
  support/stage.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_DEFINITIONS
  "PICKET_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";PICKET_BUILD_DIR=\"${programs_folder}\"")
target_precompile_headers(test_support PRIVATE ${library_headers} <gmock/gmock.h>)

function(picket_tests name)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE test_support GTest::gmock_main)
  target_precompile_headers(${name} REUSE_FROM test_support)
  # The kernel holds all of a user's descriptors in flight against each sender's limit. So a test
  # that leaves many there, or that sets a very low limit, runs alone.
  set(alone "*.DescriptorsInFlight*:*ExhaustionTest.*Descriptors*")
  set(discovery DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES PROPERTIES TIMEOUT 600)
  gtest_discover_tests(${name} TEST_FILTER -${alone} ${discovery})
  gtest_discover_tests(${name} TEST_FILTER ${alone} ${discovery} RUN_SERIAL TRUE)
endfunction()

picket_tests(unit_tests unit/*.cc)
target_link_libraries(unit_tests PRIVATE fuzz_targets ${libraries})
add_library(mutex_annotations OBJECT EXCLUDE_FROM_ALL threads/mutex_annotations.cc)
if(PICKET_THREAD_SANITIZER)
  target_link_libraries(unit_tests PRIVATE mutex_annotations)
  file(READ threads/mutex_annotations.cc text)
  string(REGEX MATCHALL "\"[0-9][A-Za-z0-9_]+\"" methods "${text}")
  list(TRANSFORM methods REPLACE "\"(.*)\"" "-Wl,--wrap=_ZN4absl7debian35Mutex\\1")
  target_link_options(unit_tests PRIVATE ${methods})
endif()
if(sanitizers)
  return()
endif()
add_dependencies(unit_tests picket-gate)

picket_tests(e2e_tests e2e/*.cc *_test.cc)
add_dependencies(e2e_tests manuals)
if(programs)
  add_dependencies(e2e_tests ${programs})
endif()

# A daemon takes seconds to start, so all the tests of one engine are one test to ctest.
file(GLOB engine_sources CONFIGURE_DEPENDS engines/*.cc)
add_executable(engine_tests ${engine_sources})
target_link_libraries(engine_tests PRIVATE picket_shim test_support GTest::gmock_main)
target_precompile_headers(engine_tests REUSE_FROM test_support)
function(engine_suite name engine)
  add_test(NAME Engine.${name}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/engines/bin/with-engine ${engine}
                   $<TARGET_FILE:engine_tests> --gtest_filter=*/${name})
  # The cost starts these long ones first.
  set_tests_properties(Engine.${name} PROPERTIES TIMEOUT 1200 COST 100 SKIP_RETURN_CODE 77
                       ENVIRONMENT PICKET_BUILD_DIR=${PROJECT_BINARY_DIR})
endfunction()
engine_suite(docker docker)
engine_suite(ctr containerd)
engine_suite(shim containerd)
engine_suite(podman podman)
gtest_discover_tests(engine_tests TEST_FILTER HarnessTest.* DISCOVERY_MODE PRE_TEST
                     DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 1200)
