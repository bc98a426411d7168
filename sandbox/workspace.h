// How the workspace is shown, by the options and the policy together.
#pragma once

#include <optional>

#include "absl/status/status.h"
#include "policy/reader.h"
#include "sandbox/config.h"
#include "sandbox/grants.h"

namespace picket::sandbox {

// Sets the mode and the ref of `config`. `asked`, the option, comes before the policy's mode, and
// the ceiling's is the loosest there can be. A linked worktree that is to be written gets its
// repository's git directory as a writable share.
absl::Status ChooseWorkspace(const policy::Policy& policy, std::optional<Mode> asked,
                             Config& config);

// Refuses a writable share that would be a way round the ceiling's mode or its writable paths.
absl::Status CheckSharesUnderCeiling(const policy::Policy& policy, const Grants& grants);

}  // namespace picket::sandbox
