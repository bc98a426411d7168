// The only code that writes a workspace on the host. Every call names one component beneath a
// directory that HostTree opened, and no existing file is written in place, so neither a symlink
// nor a hard link leads out.
#pragma once

#include <sys/types.h>

#include <map>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "fs/changes/changes.h"

namespace picket::fs::changes {

// The caller's own read-only directories that must be written into, with their modes.
using ClosedDirectories = std::map<std::string, mode_t, std::less<>>;

// Both write to, or look at, `elsewhere` if it is given, and otherwise the workspace's own folder.

// Finds what would stop WriteToHost half way, where that can be known. Changes nothing.
absl::StatusOr<ClosedDirectories> CheckWritable(const Workspace& workspace,
                                                std::span<const Change> changes,
                                                const HostTree* elsewhere = nullptr);

// Stops at a file that is no longer the change's `before`. On success all is on disk.
absl::Status WriteToHost(const Workspace& workspace, std::span<const Change> changes,
                         const ClosedDirectories& closed, const HostTree* elsewhere = nullptr);

}  // namespace picket::fs::changes
