#include "cli/run_report.h"

#include <unistd.h>

#include <csignal>

#include "absl/time/time.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/strings.h"
#include "cli/stats.h"

namespace picket::cli {

using sandbox::Outcome;

std::string MemoryLimitReached(int64_t limit) {
  return Cat("the sandbox reached its memory limit of ", policy::FormatBytes(limit));
}

void NoteOutOfMemory(int64_t kills, int64_t limit, Outcome& outcome) {
  const std::string cause = MemoryLimitReached(limit);
  if (outcome.kind == Outcome::Kind::kFailed) {
    outcome.kind = Outcome::Kind::kSignaled;
    outcome.code = SIGKILL;
  }
  if (outcome.kind == Outcome::Kind::kSignaled && outcome.code == SIGKILL) {
    outcome.message = "killed: " + cause;
  } else {
    outcome.message =
        Cat(cause, ", and ", kills, kills == 1 ? " process was" : " processes were", " killed");
  }
}

void ReportOutcome(const RunOptions& options, const policy::Limits& limits,
                   const Outcome& outcome) {
  if (options.config.stats && !outcome.stats.empty()) {
    WriteAll(STDERR_FILENO, FormatStats(outcome.stats)).IgnoreError();
  }
  if (outcome.kind == Outcome::Kind::kTimedOut && limits.timeout) {
    LogError(Cat("timed out after ", absl::FormatDuration(absl::FromChrono(*limits.timeout))));
  } else if (!outcome.message.empty()) {
    LogError(outcome.message);
  }
}

void ReportRecord(const RunOptions& options, const Outcome& outcome, const absl::Status& recorded) {
  if (recorded.ok() && options.bundle) {
    LogInfo(Cat("the review bundle is in ", *options.bundle, "; open its index.html"));
  } else if (!recorded.ok() && recorded.message() != outcome.message) {
    LogError(Cat(recorded.message()));
  }
}

std::string NextSteps(const std::string& name) {
  return Cat("review with `picket diff ", name, "`, then `picket apply ", name, "` or `picket rm ",
             name, "`");
}

void ReportChanges(const std::string& name, const absl::StatusOr<size_t>& changes, bool can_apply) {
  if (!changes.ok()) return LogError(Cat(changes.status().message()));
  if (*changes == 0) return;
  LogInfo(Cat(*changes, *changes == 1 ? " file" : " files", " changed in the sandbox: ",
              can_apply ? NextSteps(name)
                        : Cat("review with `picket diff ", name, "`, or `picket rm ", name, "`")));
}

}  // namespace picket::cli
