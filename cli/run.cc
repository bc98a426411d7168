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
#include "cli/run_record.h"
#include "cli/stats.h"
#include "policy/reader.h"
#include "sandbox/ceiling.h"
#include "sandbox/command_rules.h"
#include "sandbox/interception.h"
#include "sandbox/launch.h"
#include "sandbox/lifecycle.h"
#include "sandbox/limits.h"
#include "sandbox/path_rules.h"
#include "sandbox/pump.h"
#include "sandbox/spec.h"
#include "sandbox/supervisor.h"
#include "sandbox/workspace.h"

namespace picket::cli {
namespace {

using sandbox::Outcome;

constexpr int kStalledMilliseconds = 500;
constexpr size_t kMaxPolicyFile = size_t{1} << 20;

absl::StatusOr<OwnedFd> OpenTrace(const std::string& path) {
  return Explain(path == "-"
                     ? Duplicate(STDERR_FILENO)
                     : OpenAt(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY, 0666),
                 Cat("cannot write the trace to '", path, "'"));
}

absl::StatusOr<policy::Policy> LoadPolicy(const RunOptions& options) {
  if (!options.policy_file) return policy::Policy();
  const std::string& file = *options.policy_file;
  std::string text = TRY_STATUS(Explain(ReadFileAt(AT_FDCWD, file, kMaxPolicyFile),
                                        Cat("cannot read the policy '", file, "'")));
  return policy::ReadPolicy(std::move(text), file);
}

// Returns the limit if the kernel cannot enforce it, and so the monitor must watch for it.
absl::StatusOr<std::optional<int64_t>> LimitDisk(std::optional<int64_t> limit,
                                                 const sandbox::Config& config,
                                                 sandbox::StoredSandbox& stored) {
  if (!limit) return std::nullopt;
  if (config.mode == sandbox::Mode::kWorkspaceWrite || !config.writable.empty()) {
    LogWarning(
        "the disk limit does not count what goes straight to the host, by --rw or in "
        "workspace-write mode");
  }
  absl::Status hard = stored.LimitDisk(*limit);
  if (hard.ok()) return std::nullopt;
  if (!absl::IsUnimplemented(hard)) return hard;
  LogInfo(
      Cat("the disk limit is polled, so a fast writer can overshoot it (", hard.message(), ")"));
  return limit;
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

// If the sentry was the victim, the run has still ended for want of memory, not by our fault.
void NoteOutOfMemory(int64_t kills, int64_t limit, Outcome& outcome) {
  const std::string cause =
      Cat("the sandbox reached its memory limit of ", policy::FormatBytes(limit));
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

void ReportChanges(const std::string& name, const absl::StatusOr<size_t>& changes) {
  if (!changes.ok()) return LogError(Cat(changes.status().message()));
  if (*changes == 0) return;
  LogInfo(Cat(*changes, *changes == 1 ? " file" : " files",
              " changed in the sandbox: ", NextSteps(name)));
}

}  // namespace

absl::StatusOr<int> Execute(const RunOptions& given) {
  // A reader of our messages that has left must not change the exit status.
  signal(SIGPIPE, SIG_IGN);
  policy::Policy policy = TRY_STATUS(LoadPolicy(given));
  TRY_STATUS(sandbox::LoadCeiling(policy));
  RunOptions options = given;
  TRY_STATUS(sandbox::ChooseWorkspace(policy, options.mode, options.config));
  const sandbox::Config& config = options.config;
  const sandbox::Store store = TRY_STATUS(sandbox::Store::Open());
  const sandbox::Grants grants = TRY_STATUS(sandbox::ResolveGrants(config, store.path()));
  TRY_STATUS(sandbox::CheckSharesUnderCeiling(policy, grants));
  const sandbox::Caller caller = sandbox::Caller::Current();
  const auto approval_timeout = sandbox::ApprovalTimeout(policy);
  sandbox::NetworkPlan network =
      TRY_STATUS(sandbox::PlanNetwork(config.network, policy.network, grants, caller.environment));
  const sandbox::SecretsPlan secrets =
      TRY_STATUS(sandbox::PlanSecrets(policy, config, caller.environment));
  TRY_STATUS(
      sandbox::PlanInterception(secrets, {caller.environment, grants}, config.mode, network));
  const policy::Limits limits = policy::Tighter(options.limits, policy.limits);
  sandbox::Supervision supervision{.sentry_program = TRY_STATUS(sandbox::FindSentry()),
                                   .timeout = limits.timeout,
                                   .masker = secrets.masker};
  const OwnedFd trace = options.trace ? TRY_STATUS(OpenTrace(*options.trace)) : OwnedFd();
  if (trace.valid()) supervision.trace = trace.get();

  const std::unique_ptr<RunRecord> record = TRY_STATUS(RunRecord::Prepare(options, policy));
  for (const std::string& kept : sandbox::SettleAbandoned(store)) {
    LogWarning(Cat("an earlier run was killed with unapplied changes: ", NextSteps(kept)));
  }
  std::unique_ptr<sandbox::RunLimits> imposed = TRY_STATUS(sandbox::RunLimits::Impose(limits));
  sandbox::StoredSandbox stored =
      TRY_STATUS(sandbox::OpenForRun(store, sandbox::Masked(config, secrets.masker), grants));
  const std::string name = stored.name();
  const std::optional<int64_t> polled_disk = TRY_STATUS(LimitDisk(limits.disk, config, stored));
  const sandbox::Places places{.state = store.path(),
                               .root_layer = stored.LayerPath(sandbox::LayerKind::kRoot),
                               .workspace_layer = stored.LayerPath(sandbox::LayerKind::kWorkspace)};
  wire::Spec spec = sandbox::BuildSpec(config, grants, caller, places);
  TRY_STATUS(
      sandbox::AddPathRules({policy, options.policy_file, config, grants, caller}, stored, spec));
  sandbox::AddNetwork(network, spec);
  sandbox::AddCommandRules(policy, spec);
  if (approval_timeout) supervision.approvals = {name, store.path(), *approval_timeout};
  imposed->Describe(spec);
  supervision.quotas = {
      limits.max_output, polled_disk, {places.root_layer, places.workspace_layer}};
  sandbox::AddSecrets(secrets, policy, spec);
  const absl::Status begun = record->Begin(store, stored, secrets.masker, spec);
  sandbox::AuditLog& audit = record->audit();
  Outcome outcome =
      begun.ok() ? sandbox::Supervise(std::move(spec), supervision, audit, std::move(network.gate))
                 : Outcome{.message = Cat(begun.message())};
  if (const int64_t kills = imposed->OutOfMemoryKills(); kills > 0 && limits.memory) {
    NoteOutOfMemory(kills, *limits.memory, outcome);
  }
  imposed.reset();
  const absl::Status recorded =
      begun.ok() ? record->End(stored, outcome, ExitStatus(outcome)) : begun;
  const absl::StatusOr<size_t> changes = sandbox::Settle(store, std::move(stored));

  if (!outcome.hurried || sandbox::PollOne(STDERR_FILENO, POLLOUT, kStalledMilliseconds) != 0) {
    ReportOutcome(options, limits, outcome);
    if (const std::string refusals = audit.DescribeRefusals(); !refusals.empty()) LogInfo(refusals);
    if (const std::string losses = audit.DescribeLosses(); !losses.empty()) LogWarning(losses);
    ReportRecord(options, outcome, recorded);
    ReportChanges(name, changes);
  }
  return recorded.ok() ? ExitStatus(outcome) : kExitFailed;
}

}  // namespace picket::cli
