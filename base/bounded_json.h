// JSON from someone less trusted.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

namespace picket {

// Discarded if it is malformed, or so deep or so long that its tree would cost far more than its
// text. The library's own way to tell takes quadratic time.
inline nlohmann::json ParseBounded(std::string_view text, int max_depth = 32,
                                   size_t max_values = 100'000) {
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
    if (letter == ',' || letter == '[' || letter == '{') ++values;
    if (depth > max_depth || values > max_values) return nlohmann::json::value_t::discarded;
  }
  return nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
}

}  // namespace picket
