// What is said at the end of a run.
#pragma once

#include <string>

#include "cli/run.h"
#include "sandbox/outcome.h"

namespace picket::cli {

std::string MemoryLimitReached(int64_t limit);
std::string NextSteps(const std::string& name);

// If the sentry was the victim, the run has still ended for want of memory, not by our fault.
void NoteOutOfMemory(int64_t kills, int64_t limit, sandbox::Outcome& outcome);

void ReportOutcome(const RunOptions& options, const policy::Limits& limits,
                   const sandbox::Outcome& outcome);
void ReportRecord(const RunOptions& options, const sandbox::Outcome& outcome,
                  const absl::Status& recorded);
void ReportChanges(const std::string& name, const absl::StatusOr<size_t>& changes, bool can_apply);

}  // namespace picket::cli
