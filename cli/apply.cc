#include "cli/apply.h"

#include <algorithm>

#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "cli/review.h"
#include "fs/changes/apply.h"
#include "fs/changes/selection.h"

namespace picket::cli {
namespace {

namespace changes = fs::changes;
using changes::Change;

constexpr int kExitConflict = 1;

void ReportConflicts(const std::vector<Change>& conflicts) {
  for (const Change& change : conflicts) {
    LogError(Cat(changes::Shown(change.path), " was ", ConflictName(change.conflict),
                 " on the host meanwhile"));
  }
  LogError("nothing was applied; name the other paths, or overwrite these with --force");
}

// A directory stands for all that is in it, as it does when the user names it.
void ReportHeld(const std::vector<Change>& held, const std::string& name) {
  const Change* last = nullptr;
  for (const Change& change : held) {
    if (!changes::IsProtected(change)) continue;
    if (last != nullptr && changes::IsWithin(change.path, last->path)) continue;
    last = &change;
    LogWarning(Cat("held back ", change.path));
  }
  if (held.empty()) return;
  LogWarning(Cat("such paths can make the host run code; review one, then apply it by name: ",
                 "picket apply ", name, " PATH"));
}

}  // namespace

absl::StatusOr<int> Execute(const ApplyOptions& options) {
  Review review = TRY_STATUS(Review::Open(options.name, options.paths, fs::Layer::Access::kWrite));
  changes::ApplyOutcome outcome =
      TRY_STATUS(Apply(review.workspace, {review.paths, options.force}));
  if (!outcome.conflicts.empty()) {
    ReportConflicts(outcome.conflicts);
    return kExitConflict;
  }
  const size_t count = std::ranges::count_if(outcome.applied, std::not_fn(&Change::IsImplied));
  std::vector<Change> found = std::move(outcome.applied);
  found.insert(found.end(), outcome.held.begin(), outcome.held.end());
  review.WarnOfUnmatchedPaths(found);
  ReportHeld(outcome.held, options.name);
  LogInfo(count == 0 ? "nothing to apply"
                     : Cat("applied ", count, count == 1 ? " change" : " changes", " to ",
                           review.sandbox.metadata().workspace));
  return 0;
}

}  // namespace picket::cli
