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
                                  ${CCACHE})
endif()

# Designated initializers leave fields out on purpose.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers
                    $<$<BOOL:${PICKET_WERROR}>:-Werror>
                    -fstack-protector-strong -fstack-clash-protection
                    -ffunction-sections -fdata-sections)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(-Wl,--gc-sections,-z,relro,-z,now)
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/generated)

# picket_library(NAME [USES target...]) builds picket_NAME from the folder's sources. Files named
# *main.cc are left to the folder's executables.
function(picket_library name)
  cmake_parse_arguments(arg "" "" "USES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "main\\.cc$")
  add_library(picket_${name} STATIC ${sources})
  target_link_libraries(picket_${name} PUBLIC ${arg_USES})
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
  target_sources(${target} PRIVATE ${all_outputs})
  add_custom_target(${target}_messages DEPENDS ${all_outputs})
  add_dependencies(${target} ${target}_messages)
  add_dependencies(messages ${target}_messages)
endfunction()
