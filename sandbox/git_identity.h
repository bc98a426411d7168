// Reads the caller's git configuration: who makes commits, which is all that the guest gets of it,
// and which other files it makes git trust.
#pragma once

#include <string>
#include <vector>

#include "sandbox/accounts.h"

namespace picket::sandbox {

// A git configuration file with the caller's global user.name and user.email, or "" if they have
// neither. Follows `include`, but not `includeIf`. Reads the files itself, since starting git
// would take as long as starting the sandbox.
std::string GitIdentityFile(const Caller& caller);

struct GitPaths {
  std::vector<std::string> hooks;     // Each core.hooksPath. A relative one is from the work tree.
  std::vector<std::string> included;  // Absolute.
};

// Of `files` and of the caller's global configuration.
GitPaths PathsInGitConfig(const Caller& caller, const std::vector<std::string>& files);

}  // namespace picket::sandbox
