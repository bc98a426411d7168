#include "cli/policy/programs.h"

#include <unistd.h>

#include "absl/strings/str_split.h"
#include "sandbox/environment.h"
#include "sandbox/paths.h"

namespace picket::cli {

std::vector<std::string> SearchPath() {
  const std::string path = sandbox::ValueOf(sandbox::CurrentEnvironment(), "PATH");
  return absl::StrSplit(path.empty() ? "/usr/local/bin:/usr/bin:/bin" : path, ':');
}

std::string FindProgram(const std::string& name) {
  for (const std::string& folder : SearchPath()) {
    if (!folder.starts_with('/')) continue;
    std::string path = sandbox::Join(sandbox::Normalize(folder), name);
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return "";
}

std::string ResolveProgram(const std::string& name) {
  const Result<std::string> real =
      sandbox::RealPath(name.starts_with('/') ? name : FindProgram(name));
  return real.ok() ? *real : "";
}

}  // namespace picket::cli
