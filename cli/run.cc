#include "cli/run.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>

#include "absl/time/time.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "cli/exit_status.h"
#include "cli/stats.h"
#include "sandbox/launch.h"
#include "sandbox/lifecycle.h"
#include "sandbox/pump.h"
#include "sandbox/spec.h"
#include "sandbox/supervisor.h"

namespace picket::cli {
namespace {

using sandbox::Outcome;

constexpr int kStalledMilliseconds = 500;

absl::StatusOr<OwnedFd> OpenTrace(const std::string& path) {
  return Explain(path == "-"
                     ? Duplicate(STDERR_FILENO)
                     : OpenAt(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY, 0666),
                 Cat("cannot write the trace to '", path, "'"));
}

int ExitStatus(const Outcome& outcome) {
  switch (outcome.kind) {
    case Outcome::Kind::kExited:
      return outcome.code;
    case Outcome::Kind::kSignaled:
      return kExitSignalBase + outcome.code;
    case Outcome::Kind::kTimedOut:
      return kExitTimeout;
    case Outcome::Kind::kNotExecutable:
      return kExitNotExecutable;
    case Outcome::Kind::kNotFound:
      return kExitNotFound;
    case Outcome::Kind::kFailed:
      break;
  }
  return kExitFailed;
}

void ReportOutcome(const RunOptions& options, const Outcome& outcome) {
  if (options.config.stats && !outcome.stats.empty()) {
    WriteAll(STDERR_FILENO, FormatStats(outcome.stats)).IgnoreError();
  }
  if (outcome.kind == Outcome::Kind::kTimedOut && options.timeout) {
    LogError(Cat("timed out after ", absl::FormatDuration(absl::FromChrono(*options.timeout))));
  } else if (!outcome.message.empty()) {
    LogError(outcome.message);
  }
}

std::string NextSteps(const std::string& name) {
  return Cat("review with `picket diff ", name, "`, then `picket apply ", name, "` or `picket rm ",
             name, "`");
}

void ReportChanges(const std::string& name, const absl::StatusOr<size_t>& changes) {
  if (!changes.ok()) return LogError(Cat(changes.status().message()));
  if (*changes == 0) return;
  LogInfo(Cat(*changes, *changes == 1 ? " file" : " files",
              " changed in the sandbox: ", NextSteps(name)));
}

}  // namespace

absl::StatusOr<int> Execute(const RunOptions& options) {
  // A reader of our messages that has left must not change the exit status.
  signal(SIGPIPE, SIG_IGN);
  const sandbox::Config& config = options.config;
  const sandbox::Store store = TRY_STATUS(sandbox::Store::Open());
  const sandbox::Grants grants = TRY_STATUS(sandbox::ResolveGrants(config, store.path()));
  sandbox::Supervision supervision{.sentry_program = TRY_STATUS(sandbox::FindSentry()),
                                   .timeout = options.timeout};
  const OwnedFd trace = options.trace ? TRY_STATUS(OpenTrace(*options.trace)) : OwnedFd();
  if (trace.valid()) supervision.trace = trace.get();

  for (const std::string& kept : sandbox::SettleAbandoned(store)) {
    LogWarning(Cat("an earlier run was killed with unapplied changes: ", NextSteps(kept)));
  }
  sandbox::StoredSandbox stored = TRY_STATUS(sandbox::OpenForRun(store, config, grants));
  const std::string name = stored.name();
  const sandbox::Places places{.state = store.path(),
                               .root_layer = stored.LayerPath(sandbox::LayerKind::kRoot),
                               .workspace_layer = stored.LayerPath(sandbox::LayerKind::kWorkspace)};
  const Outcome outcome = sandbox::Supervise(
      sandbox::BuildSpec(config, grants, sandbox::Caller::Current(), places), supervision);
  const absl::StatusOr<size_t> changes = sandbox::Settle(store, std::move(stored));

  if (!outcome.hurried || sandbox::PollOne(STDERR_FILENO, POLLOUT, kStalledMilliseconds) != 0) {
    ReportOutcome(options, outcome);
    ReportChanges(name, changes);
  }
  return ExitStatus(outcome);
}

}  // namespace picket::cli
