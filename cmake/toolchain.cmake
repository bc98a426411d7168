# Compiler settings, and the one way in which a folder becomes a target.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG -D_FORTIFY_SOURCE=2")

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
                                  CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()

# Designated initializers leave fields out on purpose.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers
                    $<$<BOOL:${PICKET_WERROR}>:-Werror>
                    -fstack-protector-strong -fstack-clash-protection
                    -ffunction-sections -fdata-sections)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(-Wl,--gc-sections,-z,relro,-z,now,-z,pack-relative-relocs)
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/generated)

file(STRINGS ${PROJECT_SOURCE_DIR}/cmake/libraries.h library_headers REGEX "^#include")
list(TRANSFORM library_headers REPLACE "#include " "")
include(${CMAKE_CURRENT_LIST_DIR}/sanitizers.cmake)

# picket_batches(RESULT NAME source...) joins the sources a few at a time, since most of the time for
# one goes on the libraries' headers. So the private names of a folder's files must differ. CMake's
# own unity build writes absolute paths, with which ccache could not share between checkouts.
function(picket_batches result name)
  set(batch_size 20)
  set(batches)
  list(LENGTH ARGN count)
  math(EXPR last "${count} - 1")
  foreach(first RANGE 0 ${last} ${batch_size})
    list(SUBLIST ARGN ${first} ${batch_size} sources)
    set(text "")
    foreach(source ${sources})
      string(REPLACE "${PROJECT_BINARY_DIR}/generated/" "" source ${source})
      string(REPLACE "${PROJECT_SOURCE_DIR}/" "" source ${source})
      string(APPEND text "#include \"${source}\"\n")
    endforeach()
    set(batch ${CMAKE_CURRENT_BINARY_DIR}/${name}_${first}.cc)
    file(CONFIGURE OUTPUT ${batch} CONTENT "${text}")
    list(APPEND batches ${batch})
  endforeach()
  # g++ would take each source for a header, whose private types must not be fields of public ones.
  set_source_files_properties(${batches} PROPERTIES COMPILE_OPTIONS -Wno-subobject-linkage)
  set(${result} ${batches} PARENT_SCOPE)
endfunction()

# picket_library(NAME [USES target...]) builds picket_NAME from the sources of this folder, and of
# those beneath it that have no CMakeLists.txt of their own. Files named *main.cc are left to the
# folder's executables. One that has been given definitions of its own is compiled alone.
# NAME_apart is never built: it gives the lint and editors a command for each of the others.
function(picket_library name)
  cmake_parse_arguments(arg "" "" "USES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "main\\.cc$")
  set(alone)
  foreach(source ${sources})
    get_source_file_property(definitions ${source} COMPILE_DEFINITIONS)
    cmake_path(GET source PARENT_PATH folder)
    while(NOT EXISTS ${folder}/CMakeLists.txt)
      cmake_path(GET folder PARENT_PATH folder)
    endwhile()
    if(NOT folder STREQUAL CMAKE_CURRENT_SOURCE_DIR)
      list(REMOVE_ITEM sources ${source})
    elseif(definitions)
      list(APPEND alone ${source})
      list(REMOVE_ITEM sources ${source})
    endif()
  endforeach()
  picket_batches(batches ${name} ${sources})
  add_library(picket_${name} STATIC ${batches} ${alone})
  target_link_libraries(picket_${name} PUBLIC ${arg_USES})
  picket_sanitize(${name})
  add_library(${name}_apart OBJECT EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(${name}_apart PRIVATE picket_${name})
  foreach(property COMPILE_DEFINITIONS COMPILE_OPTIONS INCLUDE_DIRECTORIES)
    set_property(TARGET ${name}_apart PROPERTY ${property}
                 $<TARGET_PROPERTY:picket_${name},${property}>)
  endforeach()
endfunction()

# picket_messages(TARGET) adds the folder's Protobuf definitions to TARGET. The target "messages"
# only generates the code of all of them.
add_custom_target(messages)
function(picket_messages target)
  file(GLOB definitions CONFIGURE_DEPENDS *.proto)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(generated ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${generated})
  foreach(definition ${definitions})
    cmake_path(GET definition STEM name)
    set(outputs ${generated}/${folder}/${name}.pb.cc ${generated}/${folder}/${name}.pb.h)
    add_custom_command(
      OUTPUT ${outputs}
      COMMAND ${PROTOC} --proto_path=${PROJECT_SOURCE_DIR} --cpp_out=${generated} ${definition}
      DEPENDS ${definition})
    list(APPEND all_outputs ${outputs})
  endforeach()
  set(sources ${all_outputs})
  list(FILTER sources INCLUDE REGEX "\\.cc$")
  picket_batches(batches ${target}_messages ${sources})
  target_sources(${target} PRIVATE ${batches})
  add_custom_target(${target}_messages DEPENDS ${all_outputs})
  add_dependencies(${target} ${target}_messages)
  add_dependencies(messages ${target}_messages)
endfunction()
