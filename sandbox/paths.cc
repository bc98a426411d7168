#include "sandbox/paths.h"

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include "base/strings.h"

namespace picket::sandbox {

Result<std::string> RealPath(const std::string& path) {
  std::array<char, PATH_MAX> buffer;
  if (realpath(path.c_str(), buffer.data()) == nullptr) return LastErrno();
  return std::string(buffer.data());
}

std::string Normalize(std::string_view path) {
  std::string normal = "/";
  while (!path.empty()) {
    const std::string_view name = path.substr(0, path.find('/'));
    path.remove_prefix(std::min(name.size() + 1, path.size()));
    if (name == "..") {
      normal = Parent(normal);
    } else if (!name.empty() && name != ".") {
      normal = Join(normal, name);
    }
  }
  return normal;
}

std::string Parent(std::string_view path) {
  return std::string(path.substr(0, std::max<size_t>(path.rfind('/'), 1)));
}

std::string Join(std::string_view directory, std::string_view relative) {
  return Cat(directory, directory == "/" ? "" : "/", relative);
}

}  // namespace picket::sandbox
