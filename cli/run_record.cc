#include "cli/run_record.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "base/strings.h"
#include "fs/changes/selection.h"
#include "policy/protected_paths.h"
#include "sandbox/kept_logs.h"
#include "sandbox/path_rules.h"
#include "sandbox/review/base_commit.h"
#include "sandbox/review/guest_patch.h"
#include "sandbox/review/lock_files.h"
#include "wire/control.pb.h"

namespace picket::cli {
namespace {

using sandbox::AuditLine;
using sandbox::Mode;
using sandbox::Outcome;

constexpr size_t kMaxTask = size_t{1} << 20;
constexpr uint64_t kMaxLog = uint64_t{1} << 30;
// A named sandbox's log is not continued past this, so that each run has room.
constexpr uint64_t kMaxContinuedLog = uint64_t{128} << 20;

constexpr const char* kFromLayer =
    "The patch is the difference between the workspace on the host and the sandbox's copy of it, "
    "as the run ended.";
constexpr const char* kFromBaseline =
    "The run wrote to the workspace itself. The patch is the difference between a copy taken just "
    "before the run and the folder just after, without .git, so it includes whatever else changed "
    "the folder meanwhile.";

absl::StatusOr<std::string> ReadTask(const std::string& given) {
  if (!given.starts_with('@')) return given;
  const std::string file = given.substr(1);
  return Cat(absl::StripTrailingAsciiWhitespace(TRY_STATUS(
      Explain(ReadFileAt(AT_FDCWD, file, kMaxTask), Cat("cannot read the task '", file, "'")))));
}

// Those that change what the policy's file gives the guest. Not --env, whose values may be keys.
std::vector<std::string> PolicyOptions(const sandbox::Config& config) {
  constexpr std::array kRegistries = {"npm", "pip", "apt", "cargo", "go"};
  std::vector<std::string> options;
  options.reserve(config.read_only.size() + config.writable.size());
  for (const sandbox::Share& share : config.read_only) options.push_back("--ro " + share.host);
  for (const sandbox::Share& share : config.writable) options.push_back("--rw " + share.host);
  for (const std::string& host : config.network.allowed_hosts) {
    options.push_back("--allow-host " + host);
  }
  for (const std::string& host : config.network.denied_hosts) {
    options.push_back("--deny-host " + host);
  }
  if (config.network.closed) options.emplace_back("--no-network");
  for (const sandbox::Registry registry : config.network.registries) {
    options.push_back(Cat("--allow-registry ", kRegistries.at(static_cast<size_t>(registry))));
  }
  for (const sandbox::PublishedPort& port : config.network.published) {
    options.push_back(Cat("--publish ", port.host, ":", port.guest));
  }
  return options;
}

// For what `apply` holds back. No directory is among these, so one that stands for `.git` counts.
std::string ReviewReason(const policy::ReviewPaths& review, const sandbox::ChangedFile& file) {
  if (policy::ProtectionOf(file.path) != policy::Protection::kNone) {
    return "a protected path: it can make the host run code later";
  }
  const bool symlink = S_ISLNK(file.old_mode) || S_ISLNK(file.new_mode);
  return symlink ? review.RuleForSymlink(file.path) : review.RuleFor(file.path);
}

const char* EndingName(const Outcome& outcome) {
  if (outcome.kind == Outcome::Kind::kExited) return "exit";
  if (outcome.kind == Outcome::Kind::kSignaled) return "signal";
  return outcome.kind == Outcome::Kind::kTimedOut ? "timeout" : "failure";
}

}  // namespace

absl::StatusOr<std::unique_ptr<RunRecord>> RunRecord::Prepare(const RunOptions& options,
                                                              const policy::Policy& policy) {
  std::unique_ptr<RunRecord> record(new RunRecord(options));
  const sandbox::Config& config = options.config;
  sandbox::BundlePlan& plan = record->plan_;
  plan = {.task = TRY_STATUS(ReadTask(options.task.value_or(""))),
          .command = config.command,
          .mode = Cat(policy::NameOf(config.mode)),
          .patch_source = config.mode == Mode::kWorkspaceWrite ? kFromBaseline : kFromLayer,
          .options = PolicyOptions(config),
          .policy = policy.text,
          .artifacts = policy.artifacts};
  if (policy.ceiling) {
    plan.ceiling = policy.ceiling->text;
    const std::vector<std::string>& more = policy.ceiling->artifacts.paths;
    plan.artifacts.paths.insert(plan.artifacts.paths.end(), more.begin(), more.end());
  }
  if (options.bundle) record->bundle_ = TRY_STATUS(sandbox::BundleFolder::Open(*options.bundle));
  return record;
}

void RunRecord::HideBundle(wire::Spec& spec) const {
  if (bundle_) spec.add_masked_host_paths(bundle_->path());
}

absl::Status RunRecord::Begin(const sandbox::Store& store, const sandbox::StoredSandbox& stored,
                              policy::Masker masker) {
  const std::string& workspace = stored.metadata().workspace;
  const std::string path = store.AuditLogPath(stored.name());
  state_ = store.path();
  plan_.sandbox = stored.name();
  audit_.emplace(path, kMaxLog);
  audit_->MaskWith(std::move(masker));
  audit_->Watch([this](const wire::AuditEvent& event) { installs_.See(event); });
  if (options_.config.name) {
    TRY_STATUS(Explain(sandbox::KeptLogs(state_).Keep(path, stored.name(), kMaxContinuedLog),
                       Cat("cannot put away the audit log ", path)));
  }
  plan_.base_commit = stored.metadata().commit;
  if (bundle_) {
    if (plan_.base_commit.empty()) plan_.base_commit = sandbox::BaseCommit(workspace);
    plan_.review_reason = std::bind_front(ReviewReason, TRY_STATUS(sandbox::ReviewPathsOf(stored)));
  }
  if (options_.config.mode == Mode::kWorkspaceWrite) {
    const std::span<const std::string_view> locks = sandbox::kUsualLockFiles;
    baseline_ =
        TRY_STATUS(sandbox::Baseline::Take(workspace, state_, bundle_ ? locks.first(0) : locks));
  }
  started_ = absl::Now();
  AuditLine line = audit_->NewLine("run");
  line.Text("phase", "start").Text("sandbox", stored.name()).Text("mode", plan_.mode);
  line.Text("workspace", workspace, AuditLine::kLongText);
  line.Texts("arguments", plan_.command, AuditLine::kLongText).Texts("options", plan_.options);
  line.TextIfAny("policy", options_.policy_file.value_or(""));
  const sandbox::UplinkChoice& uplink = stored.metadata().setup.uplink;
  line.Text("uplink", uplink.name()).TextIfAny("interface", uplink.interface);
  const bool landlock = options_.config.containment == sandbox::Containment::kLandlock;
  line.Text("profile", NameOf(stored.metadata().setup.profile));
  line.Text("containment", landlock ? "landlock" : "namespaces");
  line.TextIfAny("snapshot", stored.metadata().snapshot);
  line.TextIfAny("repo_ref", stored.metadata().repo_ref);
  if (!plan_.task.empty()) line.Text("task", plan_.task, AuditLine::kLongText);
  return audit_->Write(line.TextIfAny("base_commit", plan_.base_commit));
}

sandbox::ChangedFiles RunRecord::Changes(const sandbox::StoredSandbox& stored) const {
  if (baseline_) return baseline_->Changes();
  absl::StatusOr<sandbox::ChangedFiles> changed = sandbox::ChangesInLayer(stored, state_);
  if (!changed.ok()) return {.problems = {Cat(changed.status().message())}};
  return *std::move(changed);
}

absl::Status RunRecord::BundleSoFar(const sandbox::StoredSandbox& stored,
                                    const std::string& path) const {
  if (baseline_ && !bundle_) {
    return absl::FailedPreconditionError("in workspace-write mode, a bundle takes --bundle");
  }
  sandbox::BundlePlan plan = plan_;
  plan.review_reason = std::bind_front(ReviewReason, TRY_STATUS(sandbox::ReviewPathsOf(stored)));
  plan.patch_source =
      "The sandbox was still up. The patch is the difference between the workspace "
      "that it started from and its copy at that time.";
  return sandbox::WriteBundle(TRY_STATUS(sandbox::BundleFolder::Open(path)), plan, Changes(stored),
                              *audit_);
}

absl::StatusOr<std::string> RunRecord::PatchSoFar(const sandbox::StoredSandbox& stored,
                                                  const std::string& rules,
                                                  std::vector<std::string> paths) const {
  if (baseline_ && !bundle_) {
    return absl::FailedPreconditionError(
        "in workspace-write mode, changes are in the workspace itself; run `git diff`");
  }
  for (std::string& path : paths)
    path = TRY_STATUS(fs::changes::NormalizePath(path, stored.metadata().setup.workspace));
  return PatchForGuest(Changes(stored), rules, audit_->masker(), paths);
}

absl::Status RunRecord::End(const sandbox::StoredSandbox& stored, const Outcome& outcome,
                            int exit_status) {
  const sandbox::ChangedFiles changed =
      bundle_ || !installs_.empty() ? Changes(stored) : sandbox::ChangedFiles();
  TRY_STATUS(installs_.Record(changed, *audit_));
  AuditLine line = audit_->NewLine("run");
  line.Text("phase", "end").Time("started", started_).Text("ended", EndingName(outcome));
  line.Number("status", exit_status);
  if (outcome.kind == Outcome::Kind::kSignaled) line.Number("signal", outcome.code);
  TRY_STATUS(audit_->Write(line.TextIfAny("error", outcome.message)));
  if (!bundle_) return absl::OkStatus();
  plan_.exit_status = exit_status;
  return sandbox::WriteBundle(*bundle_, plan_, changed, *audit_);
}

}  // namespace picket::cli
