#include "bench/command.h"

#include <unistd.h>

#include <filesystem>

#include "absl/strings/str_split.h"
#include "base/strings.h"

namespace picket::bench {

std::optional<std::string> FindProgram(const std::string& name, std::string_view folders) {
  const Words places = name.find('/') == std::string::npos
                           ? Words(absl::StrSplit(Absl(folders), ':', absl::SkipEmpty()))
                           : Words{""};
  for (const std::filesystem::path place : places) {
    std::error_code unreadable;
    const std::filesystem::path path = place / name;
    if (is_regular_file(path, unreadable) && access(path.c_str(), X_OK) == 0) return absolute(path);
  }
  return std::nullopt;
}

}  // namespace picket::bench
