add_library(picket_wire STATIC)
picket_messages(picket_wire)
target_link_libraries(picket_wire PUBLIC picket_base ${PROTOBUF_LITE})
