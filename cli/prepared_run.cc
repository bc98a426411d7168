#include "cli/prepared_run.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "absl/time/clock.h"
#include "base/exit_status.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "cli/origin.h"
#include "cli/run_report.h"
#include "sandbox/ceiling.h"
#include "sandbox/command_rules.h"
#include "sandbox/containment.h"
#include "sandbox/interception.h"
#include "sandbox/launch.h"
#include "sandbox/lifecycle.h"
#include "sandbox/path_rules.h"
#include "sandbox/pump.h"
#include "sandbox/resident/residence.h"
#include "sandbox/spec.h"
#include "sandbox/workspace.h"
#include "wire/containment.h"

namespace picket::cli {
namespace {

using sandbox::LayerKind;
using sandbox::Outcome;
using sandbox::Residence;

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
  absl::Status hard = stored.LimitDisk(*limit, config.reserve_disk);
  if (hard.ok()) return std::nullopt;
  if (!absl::IsUnimplemented(hard)) return hard;
  if (config.reserve_disk) {
    return absl::FailedPreconditionError(Cat("cannot reserve a disk: ", hard.message()));
  }
  LogInfo(
      Cat("the disk limit is polled, so a fast writer can overshoot it (", hard.message(), ")"));
  return limit;
}

}  // namespace

absl::Status PreparedRun::Prepare(const RunOptions& given) {
  // A reader of our messages that has left must not change the exit status.
  signal(SIGPIPE, SIG_IGN);
  options_ = given;
  TRY_STATUS(Plan());
  record_ = TRY_STATUS(RunRecord::Prepare(options_, policy_));
  for (const std::string& kept : sandbox::SettleAbandoned(*store_)) {
    LogWarning(Cat("an earlier run was killed with unapplied changes: ", NextSteps(kept)));
  }
  imposed_ = TRY_STATUS(sandbox::RunLimits::Impose(
      limits_, options_.config.containment == sandbox::Containment::kNamespaces));
  return OpenSandbox();
}

// All that can be refused before there is a sandbox.
absl::Status PreparedRun::Plan() {
  sandbox::Config& config = options_.config;
  TRY_STATUS(sandbox::PlanContainment(config));
  policy_ = TRY_STATUS(LoadPolicy(options_));
  TRY_STATUS(sandbox::LoadCeiling(policy_));
  store_.emplace(TRY_STATUS(sandbox::Store::Open()));
  snapshot_ = TRY_STATUS(ChooseOrigin(*store_, options_));
  TRY_STATUS(sandbox::ChooseWorkspace(policy_, options_.mode, config));
  if (config.mode == sandbox::Mode::kWorkspaceWrite &&
      !IsUsersWorkspace(config.workspace.host, config.snapshot, *store_)) {
    return absl::InvalidArgumentError(
        "workspace-write mode needs a folder to write to: give --workspace");
  }
  grants_ = TRY_STATUS(sandbox::ResolveGrants(config, store_->path()));
  TRY_STATUS(sandbox::CheckSharesUnderCeiling(policy_, grants_));
  caller_ = sandbox::Caller::Current();
  secrets_ = TRY_STATUS(sandbox::PlanSecrets(policy_, config, caller_.environment));
  limits_ = policy::Tighter(options_.limits, policy_.limits);
  TRY_STATUS(PlanGate());
  for (const auto& [name, value] : secrets_.variables) config.secrets.push_back(name);
  std::error_code ignored;
  if (options_.policy_file)
    config.policy_file = std::filesystem::absolute(*options_.policy_file, ignored);
  if (config.reserve_disk && !limits_.disk)
    return absl::InvalidArgumentError("--reserve-disk needs --disk");
  supervision_ = {.sentry_program = TRY_STATUS(sandbox::FindSentry()),
                  .timeout = limits_.timeout,
                  .masker = secrets_.masker};
  if (options_.trace) trace_ = TRY_STATUS(OpenTrace(*options_.trace));
  if (trace_.valid()) supervision_.trace = trace_.get();
  return absl::OkStatus();
}

absl::Status PreparedRun::PlanGate() {
  sandbox::Config& config = options_.config;
  network_ = TRY_STATUS(
      sandbox::PlanNetwork(config.network, policy_.network, grants_, caller_.environment));
  if (network_.gate && config.host_id) network_.gate->spec.set_uid(*config.host_id);
  if (network_.gate) {
    network_.gate->spec.set_memory_limit(limits_.memory.value_or(0));
    network_.gate->spec.set_landlock(config.containment == sandbox::Containment::kLandlock);
  }
  return sandbox::PlanInterception(secrets_, {caller_.environment, grants_}, config.mode, network_);
}

absl::Status PreparedRun::OpenSandbox() {
  const sandbox::Config& config = options_.config;
  sandbox::StoredSandbox& stored = stored_.emplace(
      TRY_STATUS(sandbox::OpenForRun(*store_, sandbox::Masked(config, secrets_.masker), grants_)));
  options_.config.profile = stored.metadata().setup.profile;
  const std::optional<int64_t> polled_disk = TRY_STATUS(LimitDisk(limits_.disk, config, stored));
  const sandbox::Places places{.state = store_->path(),
                               .root_layer = stored.LayerPath(LayerKind::kRoot),
                               .workspace_layer = stored.LayerPath(LayerKind::kWorkspace)};
  spec_ = sandbox::BuildSpec(config, grants_, caller_, places);
  TRY_STATUS(sandbox::AddPathRules({policy_, options_.policy_file, config, grants_, caller_},
                                   stored, spec_));
  sandbox::AddNetwork(network_, spec_);
  sandbox::AddCommandRules(policy_, spec_);
  if (const auto timeout = sandbox::ApprovalTimeout(policy_)) {
    supervision_.approvals = {stored.name(), store_->path(), *timeout};
  }
  imposed_->Describe(spec_);
  supervision_.quotas = {
      limits_.max_output, polled_disk, {places.root_layer, places.workspace_layer}};
  record_->HideBundle(spec_);
  TRY_STATUS(sandbox::AddContainment(config, stored.path(), spec_));
  if (wire::UnderLandlock(spec_))
    supervision_.quotas.layers.push_back(Cat(spec_.landlock_scratch(), "/", wire::kScratchFiles));
  sandbox::AddSecrets(secrets_, policy_, spec_);
  begun_ = record_->Begin(*store_, stored, secrets_.masker);
  return absl::OkStatus();
}

int PreparedRun::Run() {
  if (!begun_.ok()) return Finish({.message = Cat(begun_.message())});
  return Finish(sandbox::Supervise(std::move(spec_), supervision_, record_->audit(),
                                   std::move(network_.gate)));
}

int PreparedRun::Stay(const Staying& staying) {
  const std::string name = stored_->name();
  const Result<OwnedFd> null = OpenAt(AT_FDCWD, "/dev/null", O_RDWR);
  const Result<OwnedFd> messages =
      OpenAt(AT_FDCWD, stored_->path() + "/messages",
             O_WRONLY | O_CREAT | O_APPEND | (staying.by_itself ? O_TRUNC : 0), 0600);
  if (!null.ok() || !messages.ok()) {
    const Errno error = null.ok() ? messages.error() : null.error();
    return Finish(
        {.message = Cat(ErrnoStatus(error, "cannot write to " + stored_->path()).message())});
  }
  const auto explain_kill = [this, seen = int64_t{0}]() mutable {
    const int64_t before = std::exchange(seen, limits_.memory ? imposed_->OutOfMemoryKills() : 0);
    return seen == before ? "" : MemoryLimitReached(*limits_.memory);
  };
  bool has_opened = false;
  Residence residence(
      {.address = {store_->path(), name},
       .defaults = spec_.process(),
       .max_output = std::exchange(supervision_.quotas.output, std::nullopt),
       .expires =
           limits_.timeout ? ToUnixSeconds(absl::Now() + absl::FromChrono(*limits_.timeout)) : 0,
       .guard = [this](wire::Process& process) { return GuardSecrets(secrets_, policy_, process); },
       .open_layer = [this] { return stored_->OpenLayer(LayerKind::kWorkspace); },
       .write_bundle =
           [this](const std::string& path) { return record_->BundleSoFar(*stored_, path); },
       .make_patch =
           [this](const auto& paths) {
             return record_->PatchSoFar(*stored_, spec_.paths(), paths);
           },
       .explain_kill = explain_kill,
       .on_open =
           [&] {
             has_opened = true;
             staying.on_open(name, messages->get());
           }},
      record_->audit());
  supervision_.streams = {null->get(), null->get(), messages->get()};
  supervision_.residence = &residence;
  const absl::StatusOr<Outcome> stayed = StayAndReset(residence);
  residence.Leave();
  const Outcome outcome = stayed.value_or(Outcome{.message = Cat(stayed.status().message())});
  const bool discard = residence.ending() == Residence::Ending::kDiscard;
  // Even without a name or changes.
  if (staying.by_itself && has_opened) stored_->EndProvisional();
  const int status = Finish(outcome, discard);
  const std::string problem =
      outcome.message.empty() ? Cat("`picket show ", name, "` says why") : outcome.message;
  residence.Conclude(status == kExitFailed
                         ? absl::InternalError(Cat("sandbox ", name, " has failed: ", problem))
                         : absl::OkStatus());
  return status;
}

absl::StatusOr<Outcome> PreparedRun::StayAndReset(Residence& residence) {
  TRY_STATUS(begun_);
  TRY_STATUS(sandbox::MakeResident(spec_));
  TRY_STATUS(residence.Listen());
  for (const auto started = std::chrono::steady_clock::now();;) {
    Outcome outcome =
        sandbox::Supervise(spec_, supervision_, record_->audit(), std::move(network_.gate));
    if (residence.ending() != Residence::Ending::kReset || outcome.kind != Outcome::Kind::kExited) {
      return outcome;
    }
    TRY_STATUS(stored_->EmptyLayer(LayerKind::kRoot));
    TRY_STATUS(stored_->EmptyLayer(LayerKind::kWorkspace));
    TRY_STATUS(PlanGate());
    if (!limits_.timeout) continue;
    const auto left = *limits_.timeout - (std::chrono::steady_clock::now() - started);
    supervision_.timeout = std::max<std::chrono::nanoseconds>(left, std::chrono::milliseconds(1));
  }
}

int PreparedRun::Finish(Outcome outcome, bool discard) {
  const bool stayed = supervision_.residence != nullptr;
  if (const int64_t kills = imposed_->OutOfMemoryKills();
      kills > 0 && limits_.memory && (!stayed || outcome.kind == Outcome::Kind::kFailed)) {
    NoteOutOfMemory(kills, *limits_.memory, outcome);
  }
  imposed_.reset();
  sandbox::RemoveScratch(options_.config, stored_->path());
  const absl::Status recorded =
      begun_.ok() ? record_->End(*stored_, outcome, ExitStatus(outcome)) : begun_;
  const std::string name = stored_->name();
  const bool can_apply =
      IsUsersWorkspace(stored_->metadata().workspace, stored_->metadata().snapshot, *store_);
  absl::StatusOr<size_t> changes = 0;
  if (!discard) {
    changes = sandbox::Settle(*store_, *std::move(stored_));
  } else if (absl::Status removed = std::move(*stored_).Remove(); !removed.ok()) {
    changes = std::move(removed);
  }
  stored_.reset();
  snapshot_.reset();

  const sandbox::AuditLog& audit = record_->audit();
  if (!outcome.hurried || sandbox::PollOne(STDERR_FILENO, POLLOUT, kStalledMilliseconds) != 0) {
    ReportOutcome(options_, limits_, outcome);
    if (const std::string refusals = audit.DescribeRefusals(); !refusals.empty()) LogInfo(refusals);
    if (const std::string losses = audit.DescribeLosses(); !losses.empty()) LogWarning(losses);
    ReportRecord(options_, outcome, recorded);
    ReportChanges(name, changes, can_apply);
  }
  return recorded.ok() ? ExitStatus(outcome) : kExitFailed;
}

}  // namespace picket::cli
