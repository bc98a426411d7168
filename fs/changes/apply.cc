#include "fs/changes/apply.h"

#include "base/status.h"
#include "fs/changes/detach.h"
#include "fs/changes/host_writer.h"
#include "fs/changes/release.h"
#include "fs/changes/selection.h"
#include "fs/changes/work_tree.h"

namespace picket::fs::changes {
namespace {

struct Plan {
  ApplyOutcome outcome;
  std::vector<Change> remaining;
  std::vector<Borrowed> borrowed;
  ClosedDirectories closed;
  std::vector<Change> for_work_tree;

  bool refused() const { return !outcome.conflicts.empty(); }
};

// Reads only.
absl::StatusOr<Plan> MakePlan(const Workspace& workspace, const ApplyRequest& request) {
  Comparison comparison = TRY_STATUS(Compare(workspace));
  const std::vector<Choice> choices =
      ChooseForApply(comparison.changes, request.paths, request.review);
  Plan plan{.borrowed = std::move(comparison.borrowed)};
  for (size_t i = 0; i < choices.size(); ++i) {
    Change& change = comparison.changes[i];
    const bool chosen = choices[i] == Choice::kApply;
    if (choices[i] == Choice::kHold) plan.outcome.held.push_back(change);
    if (chosen && change.conflict != Conflict::kNone && !request.force) {
      plan.outcome.conflicts.push_back(change);
    }
    (chosen ? plan.outcome.applied : plan.remaining).push_back(std::move(change));
  }
  if (request.work_tree != nullptr) {
    plan.for_work_tree =
        TRY_STATUS(ForWorkTree(workspace, plan.outcome.applied, *request.work_tree));
    for (const Change& change : plan.for_work_tree) {
      if (change.conflict != Conflict::kNone && !request.force)
        plan.outcome.conflicts.push_back(change);
    }
  }
  if (plan.refused()) {
    plan.outcome.applied.clear();
  } else {
    plan.closed = TRY_STATUS(CheckWritable(workspace, plan.outcome.applied));
  }
  return plan;
}

}  // namespace

absl::StatusOr<ApplyOutcome> Apply(Workspace& workspace, const ApplyRequest& request) {
  Plan plan = TRY_STATUS(MakePlan(workspace, request));
  if (plan.refused()) return std::move(plan.outcome);

  if (TRY_STATUS(Detach(workspace, plan.borrowed))) {
    plan = TRY_STATUS(MakePlan(workspace, request));
    if (plan.refused()) return std::move(plan.outcome);
  }
  // First, since a change that the checkout has is a change no more.
  if (!plan.for_work_tree.empty()) {
    const ClosedDirectories closed =
        TRY_STATUS(CheckWritable(workspace, plan.for_work_tree, request.work_tree));
    TRY_STATUS(WriteToHost(workspace, plan.for_work_tree, closed, request.work_tree));
  }
  if (!plan.outcome.applied.empty()) {
    TRY_STATUS(PrepareForWriting(workspace, plan.outcome.applied, plan.remaining, plan.closed));
    TRY_STATUS(WriteToHost(workspace, plan.outcome.applied, plan.closed));
  }
  TRY_STATUS(Release(workspace, plan.remaining));
  return std::move(plan.outcome);
}

}  // namespace picket::fs::changes
