#include "cli/apply.h"

#include <algorithm>

#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "base/within.h"
#include "cli/review.h"
#include "fs/changes/apply.h"
#include "fs/changes/selection.h"

namespace picket::cli {
namespace {

namespace changes = fs::changes;
using changes::Change;

constexpr int kExitConflict = 1;

void ReportConflicts(const std::vector<Change>& conflicts, const std::string& repo_ref) {
  for (const Change& change : conflicts) {
    LogError(Cat(changes::Shown(change.path), " was ", ConflictName(change.conflict),
                 repo_ref.empty() ? " on the host meanwhile"
                                  : Cat(" in the work tree, compared with ", repo_ref)));
  }
  LogError("nothing was applied; name the other paths, or overwrite these with --force");
}

// A directory stands for all that is in it, as it does when the user names it.
void ReportHeld(const std::vector<Change>& held, const Review& review) {
  const Change* last = nullptr;
  for (const Change& change : held) {
    const std::string rule = changes::ReviewRuleOf(change, review.review_paths);
    if (!changes::IsProtected(change) && rule.empty()) continue;
    if (last != nullptr && IsWithin(change.path, last->path)) continue;
    last = &change;
    LogWarning(Cat("held back ", change.path, rule.empty() ? "" : ": ", rule));
  }
  if (held.empty()) return;
  LogWarning(Cat("such paths can make the host run code; review one, then apply it by name: ",
                 "picket apply ", review.sandbox.name(), " PATH"));
}

}  // namespace

absl::StatusOr<int> Execute(const ApplyOptions& options) {
  Review review = TRY_STATUS(Review::Open(options.name, options.paths, fs::Layer::Access::kWrite));
  const sandbox::Metadata& metadata = review.sandbox.metadata();
  if (metadata.ephemeral) {
    return absl::FailedPreconditionError(Cat(
        "sandbox ", options.name, " is ephemeral, so its changes are never applied; `picket rm ",
        options.name, "` removes it"));
  }
  std::optional<changes::HostTree> work_tree;
  if (!metadata.repo_ref.empty()) {
    const sandbox::Store store = TRY_STATUS(sandbox::Store::Open());
    work_tree = TRY_STATUS(changes::HostTree::Open(metadata.workspace, {store.path()}));
  }
  changes::ApplyOutcome outcome =
      TRY_STATUS(Apply(review.workspace, {review.paths, options.force, review.review_paths,
                                          work_tree ? &*work_tree : nullptr}));
  if (!outcome.conflicts.empty()) {
    ReportConflicts(outcome.conflicts, metadata.repo_ref);
    return kExitConflict;
  }
  const auto in_checkout = [&](const Change& change) {
    return work_tree && IsWithin(change.path, ".git");
  };
  if (std::ranges::any_of(outcome.applied, in_checkout)) {
    LogInfo(Cat("your repository is as it was; for the sandbox's commits: git fetch ",
                review.sandbox.LowerPath()));
  }
  const size_t count = std::ranges::count_if(outcome.applied, [&](const Change& change) {
    return !change.IsImplied() && !in_checkout(change);
  });
  std::vector<Change> found = std::move(outcome.applied);
  found.insert(found.end(), outcome.held.begin(), outcome.held.end());
  review.WarnOfUnmatchedPaths(found);
  ReportHeld(outcome.held, review);
  LogInfo(count == 0 ? "nothing to apply"
                     : Cat("applied ", count, count == 1 ? " change" : " changes", " to ",
                           metadata.workspace));
  return 0;
}

}  // namespace picket::cli
