#include "cli/review.h"

#include <algorithm>

#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "base/within.h"
#include "cli/origin.h"
#include "fs/changes/selection.h"
#include "sandbox/path_rules.h"
#include "sandbox/resident/link.h"

namespace picket::cli {

namespace changes = fs::changes;

absl::StatusOr<Review> Review::Open(std::string_view name, std::span<const std::string> arguments,
                                    fs::Layer::Access access) {
  const sandbox::Store store = TRY_STATUS(sandbox::Store::Open());
  const bool writes = access == fs::Layer::Access::kWrite;
  absl::StatusOr<sandbox::StoredSandbox> found =
      store.Find(name, writes ? sandbox::Lock::kExclusive : sandbox::Lock::kShared);
  OwnedFd layer;
  if (absl::IsUnavailable(found.status()) && !writes) {
    absl::StatusOr<sandbox::Link> up =
        sandbox::Ask({store.path(), Cat(name)}, &wire::Call::set_layer);
    if (up.ok()) layer = up->TakeDescriptor();
    if (up.ok()) found = store.Peek(name);
  }
  sandbox::StoredSandbox stored = TRY_STATUS(std::move(found));
  if (!layer.valid()) layer = TRY_STATUS(stored.OpenLayer(sandbox::LayerKind::kWorkspace));
  if (writes && !IsUsersWorkspace(stored.metadata().workspace, stored.metadata().snapshot, store)) {
    return absl::FailedPreconditionError(Cat("the workspace of sandbox ", name,
                                             " is no folder of yours; take its files with `picket "
                                             "cp`, or its changes with `picket diff`"));
  }
  const std::string& folder = stored.metadata().workspace;
  std::vector<std::string> paths;
  for (const std::string& argument : arguments) {
    paths.push_back(TRY_STATUS(changes::NormalizePath(argument, folder)));
  }
  changes::Workspace workspace = TRY_STATUS(
      changes::Workspace::Open(std::move(layer), access, stored.LowerPath(), {store.path()}));
  policy::ReviewPaths review = TRY_STATUS(sandbox::ReviewPathsOf(stored));
  return Review{std::move(stored), std::move(workspace), std::move(paths), std::move(review)};
}

void Review::WarnOfUnmatchedPaths(std::span<const changes::Change> found) const {
  for (const std::string& path : paths) {
    const auto matches = [&](const changes::Change& change) { return IsWithin(change.path, path); };
    if (std::ranges::none_of(found, matches)) {
      LogWarning(Cat("no change at ", changes::Shown(path), " in ", sandbox.metadata().workspace));
    }
  }
}

std::string_view ConflictName(changes::Conflict conflict) {
  if (conflict == changes::Conflict::kCreated) return "created";
  return conflict == changes::Conflict::kRemoved ? "removed" : "changed";
}

}  // namespace picket::cli
