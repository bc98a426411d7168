# shellcheck shell=bash
cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.20)
project(greeting CXX)
add_library(words SHARED words.cc)
add_executable(greet main.cc)
target_link_libraries(greet words)
enable_testing()
add_test(greets greet)
install(TARGETS greet words)
END
echo 'const char* Word() { return "hello"; }' >words.cc
printf '#include <cstdio>\nconst char* Word();\nint main() { std::puts(Word()); }\n' >main.cc
cmake -G Ninja -B build --install-prefix "$PWD/prefix"
ninja -C build
expect hello build/greet
expect 'ninja: no work to do.' sh -c 'cd build && ninja'
sed -i s/hello/again/ words.cc
ninja -C build install
ctest --test-dir build
expect again env LD_LIBRARY_PATH=prefix/lib prefix/bin/greet
