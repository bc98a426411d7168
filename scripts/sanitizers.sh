# shellcheck shell=bash
# The builds with sanitizers, for scripts/fuzz and scripts/test-sanitized.
# shellcheck source=scripts/common.sh
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/common.sh"

# choose_build FOLDER OPTION
choose_build() {
  sanitized=$checkout/$1
  sanitizer_option=-D$2=ON
}

# compile_sanitized TARGET
compile_sanitized() {
  install_packages "${product_packages[@]}" "${test_libraries[@]}" "${sanitizer_packages[@]}"
  configure "$sanitized" -DCMAKE_CXX_COMPILER=clang++-22 "$sanitizer_option" -DPICKET_TESTS=ON
  compile "$sanitized" "$1"
}

# build_sanitized TARGET
build_sanitized() {
  can_write "$sanitized" || fail "cannot write to $sanitized"
  locked "$sanitized" compile_sanitized "$1"
}

# Clang looks only for the symbolizer of its own version, which is in a large package.
ASAN_SYMBOLIZER_PATH=$(command -v llvm-symbolizer || command -v addr2line)
export ASAN_SYMBOLIZER_PATH
export TSAN_OPTIONS=external_symbolizer_path=$ASAN_SYMBOLIZER_PATH
export UBSAN_OPTIONS=print_stacktrace=1
