// Abseil's string functions for std::string_view: Debian builds Abseil with a view type of its own.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace picket {

// Makes a std::string_view fit for Abseil, and leaves any other value alone.
template <typename T>
decltype(auto) Absl(const T& value) {
  if constexpr (std::is_same_v<T, std::string_view>) {
    return absl::string_view(value.data(), value.size());
  } else {
    return (value);
  }
}

template <typename... Pieces>
std::string Cat(const Pieces&... pieces) {
  return absl::StrCat(Absl(pieces)...);
}

}  // namespace picket
