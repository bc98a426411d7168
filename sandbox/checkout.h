// A fresh checkout of one commit of the user's repository, for `repo_ref`.
//
// Git reads that repository's configuration only to resolve the ref, which runs no program. All
// else happens in a new repository with no configuration, so no hook, filter or helper runs.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace picket::sandbox {

// Makes `folder` anew, as a repository with its own copy of the ref's history. Returns the commit.
absl::StatusOr<std::string> MakeCheckout(const std::string& workspace, const std::string& ref,
                                         const std::string& folder);

}  // namespace picket::sandbox
