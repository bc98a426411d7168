// JSON from a client.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

namespace picket::server {

// Discarded if it is malformed, or so deep or so long that its tree would cost far more than its
// text. The library's own way to tell takes quadratic time.
inline nlohmann::json ParseBounded(std::string_view text) {
  constexpr int kMaxDepth = 32;
  constexpr size_t kMaxValues = 100'000;
  int depth = 0;
  size_t values = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '\\') ++at;
    if (letter == '"') in_string = !in_string;
    if (in_string) continue;
    if (letter == '[' || letter == '{') ++depth;
    if (letter == ']' || letter == '}') --depth;
    if (letter == ',') ++values;
    if (depth > kMaxDepth || values > kMaxValues) return nlohmann::json::value_t::discarded;
  }
  return nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
}

}  // namespace picket::server
