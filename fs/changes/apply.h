// Writing a sandbox's changes to the host.
//
// The guest's view stays the same throughout, and each step is atomic, so an interrupted apply is
// simply a sandbox with fewer changes:
//
//  1. Check. Nothing has been written if this fails.
//  2. Detach: copy into the layer whatever the view reads from host paths that will change.
//  3. Write the host, and sync it.
//  4. Release: drop from the layer what the host now has, so that later host edits show through.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "fs/changes/changes.h"
#include "policy/paths.h"

namespace picket::fs::changes {

struct ApplyRequest {
  std::vector<std::string> paths;  // Normalised. None means all.
  bool force = false;              // Overwrite what the host changed meanwhile.
  policy::ReviewPaths review;
  // If the layer lies over a checkout: the user's folder, which gets the changes too.
  const HostTree* work_tree = nullptr;
};

struct ApplyOutcome {
  std::vector<Change> conflicts;  // If there are any, nothing was applied.
  std::vector<Change> applied;
  std::vector<Change> held;  // Protected or for review, and not named.
};

// The layer is open for writing, and its sandbox is stopped.
absl::StatusOr<ApplyOutcome> Apply(Workspace& workspace, const ApplyRequest& request);

}  // namespace picket::fs::changes
