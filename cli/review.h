// What `picket diff` and `picket apply` share.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "fs/changes/changes.h"
#include "sandbox/store.h"

namespace picket::cli {

// A sandbox's workspace, and the part of it that the user named. One that is up can only be read.
struct Review {
  static absl::StatusOr<Review> Open(std::string_view name, std::span<const std::string> arguments,
                                     fs::Layer::Access access);

  // Warns of each named path at or beneath which none of `found` lies.
  void WarnOfUnmatchedPaths(std::span<const fs::changes::Change> found) const;

  sandbox::StoredSandbox sandbox;  // Holds the lock, unless it is up.
  fs::changes::Workspace workspace;
  std::vector<std::string> paths;
  policy::ReviewPaths review_paths;
};

// "changed", "created" or "removed".
std::string_view ConflictName(fs::changes::Conflict conflict);

}  // namespace picket::cli
