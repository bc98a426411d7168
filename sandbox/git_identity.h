// The one part of the caller's git configuration that the guest gets: who makes commits.
#pragma once

#include <string>

#include "sandbox/accounts.h"

namespace picket::sandbox {

// A git configuration file with the caller's global user.name and user.email, or "" if they have
// neither. Follows `include`, but not `includeIf`. Reads the files itself, since starting git
// would take as long as starting the sandbox.
std::string GitIdentityFile(const Caller& caller);

}  // namespace picket::sandbox
