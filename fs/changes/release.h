// Dropping from a layer whatever no longer differs from the host.
#pragma once

#include <span>

#include "absl/status/status.h"
#include "fs/changes/changes.h"

namespace picket::fs::changes {

// Keeps only what `remaining`, the changes that are left, need. The layer is detached (detach.h).
absl::Status Release(Workspace& workspace, std::span<const Change> remaining);

}  // namespace picket::fs::changes
