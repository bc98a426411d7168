// Making a layer independent of the host files that `apply` is about to replace. No step changes
// what the guest sees.
#pragma once

#include <span>

#include "absl/status/statusor.h"
#include "fs/changes/changes.h"
#include "fs/changes/host_writer.h"

namespace picket::fs::changes {

// Gives each borrowed name an entry of its own, and ends the merging of renamed directories.
// False if there was nothing to do.
absl::StatusOr<bool> Detach(Workspace& workspace, std::span<const Borrowed> borrowed);

// Records what a later apply needs in order to tell this one's traces from the host's own edits,
// then syncs the layer.
absl::Status PrepareForWriting(Workspace& workspace, std::span<const Change> applied,
                               std::span<const Change> remaining, const ClosedDirectories& closed);

}  // namespace picket::fs::changes
