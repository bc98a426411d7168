// The patch that the agent in a sandbox may be shown: without what is hidden from it, and masked.
#pragma once

#include <string>
#include <vector>

#include "policy/masker.h"
#include "sandbox/review/changed_files.h"

namespace picket::sandbox {

// `rules` is a wire::PathRules, or empty. With `paths`, from the workspace, only what lies at
// those. Stops after the file that takes it past a megabyte.
absl::StatusOr<std::string> PatchForGuest(const ChangedFiles& changed, const std::string& rules,
                                          const policy::Masker& masker,
                                          const std::vector<std::string>& paths);

}  // namespace picket::sandbox
