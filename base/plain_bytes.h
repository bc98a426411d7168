// A plain structure as bytes, and back.
#pragma once

#include <string>
#include <string_view>

namespace picket {

template <typename T>
std::string Encode(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// What `bytes` is too short for stays zero.
template <typename T>
T Decode(std::string_view bytes) {
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

}  // namespace picket
