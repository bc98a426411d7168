// Finds programs as a guest would that is shown the host's.
#pragma once

#include <string>
#include <vector>

namespace picket::cli {

// The folders of the caller's PATH, as written.
std::vector<std::string> SearchPath();

// The path of the program `name` in them, or "" if there is none.
std::string FindProgram(const std::string& name);

// The real path of an absolute path or of a name in PATH, or "" if there is none.
std::string ResolveProgram(const std::string& name);

}  // namespace picket::cli
