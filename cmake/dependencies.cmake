# Libraries on the path of `picket run` are linked statically: each shared one would cost time at
# every start.

find_package(Threads REQUIRED)
find_program(PROTOC protoc REQUIRED)
find_library(PROTOBUF_LITE libprotobuf-lite.a REQUIRED)
find_library(SECCOMP libseccomp.a REQUIRED)
find_library(YAML_CPP libyaml-cpp.a REQUIRED)
find_library(ZLIB libz.a REQUIRED)
find_library(CRYPTO libcrypto.a REQUIRED)
find_library(SSL libssl.a REQUIRED)
find_library(ARCHIVE archive REQUIRED)
find_library(SQLITE sqlite3 REQUIRED)

# Debian's CMake package for Abseil names only its shared libraries.
find_library(ABSEIL_BASE libabsl_base.a REQUIRED)
cmake_path(GET ABSEIL_BASE PARENT_PATH abseil_folder)
file(GLOB abseil_archives ${abseil_folder}/libabsl_*.a)
list(JOIN abseil_archives "," abseil_archives)
add_library(abseil INTERFACE)
target_link_libraries(abseil INTERFACE "$<LINK_GROUP:RESCAN,${abseil_archives}>" Threads::Threads)
