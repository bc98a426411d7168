file(GLOB definitions CONFIGURE_DEPENDS *.proto)
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_library(picket_wire STATIC)
foreach(definition ${definitions})
  cmake_path(GET definition STEM name)
  set(outputs ${generated}/wire/${name}.pb.cc ${generated}/wire/${name}.pb.h)
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND ${PROTOC} --proto_path=${PROJECT_SOURCE_DIR} --cpp_out=${generated} ${definition}
    DEPENDS ${definition})
  target_sources(picket_wire PRIVATE ${outputs})
endforeach()
target_link_libraries(picket_wire PUBLIC picket_base ${PROTOBUF_LITE})
