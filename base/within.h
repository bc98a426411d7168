// Whether one path lies in another, as text.
#pragma once

#include <string_view>

namespace picket {

// For normalised paths, both absolute or both relative. A path is within itself, and every path is
// within the top, which is "/" or "".
inline bool IsWithin(std::string_view path, std::string_view directory) {
  if (!path.starts_with(directory)) return false;
  return directory.empty() || directory == "/" || path.size() == directory.size() ||
         path[directory.size()] == '/';
}

}  // namespace picket
