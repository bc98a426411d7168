// What a sandbox's files start as: `--workspace`, `--from`, `--image` and `--anonymous`.
#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "cli/run.h"
#include "sandbox/snapshots.h"
#include "sandbox/store.h"

namespace picket::cli {

// Completes `options.config`. Hold the snapshot for as long as the sandbox runs.
absl::StatusOr<std::optional<sandbox::Snapshot>> ChooseOrigin(const sandbox::Store& store,
                                                              RunOptions& options);

// False for one that lies in Picket's own state, so that there is nowhere to write its changes.
bool IsUsersWorkspace(const std::string& workspace, const std::string& snapshot,
                      const sandbox::Store& store);

}  // namespace picket::cli
