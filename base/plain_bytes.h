// A plain structure as bytes, and back.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>

namespace picket {

template <typename T>
std::string Encode(const T& value) {
  static_assert(std::is_trivially_copyable_v<T>);
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// What `bytes` is too short for stays zero.
template <typename T>
T Decode(std::string_view bytes) {
  static_assert(std::is_trivially_copyable_v<T>);
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

}  // namespace picket
