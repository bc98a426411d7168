// Carrying changes that were made over a checkout to the user's own folder, which may hold any
// other version of the project. Files are compared by content, and never merged.
#pragma once

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "fs/changes/changes.h"

namespace picket::fs::changes {

// `changes`, each with the `before` and `conflict` that it has in `work_tree`. Leaves out the
// checkout's own `.git`, and what `work_tree` has already.
absl::StatusOr<std::vector<Change>> ForWorkTree(const Workspace& checkout,
                                                std::span<const Change> changes,
                                                const HostTree& work_tree);

}  // namespace picket::fs::changes
