#include "cli/control.h"

#include <sys/stat.h>

#include "base/exit_status.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "cli/json.h"
#include "sandbox/audit_log.h"
#include "sandbox/kept_logs.h"
#include "sandbox/lifecycle.h"
#include "sandbox/own_programs.h"
#include "sandbox/resident/link.h"
#include "sandbox/snapshots.h"

namespace picket::cli {
namespace {

using Action = ControlOptions::Action;

absl::Status ResetStopped(const sandbox::Store& store, sandbox::StoredSandbox& stored) {
  sandbox::AuditLog audit(store.AuditLogPath(stored.name()), UINT64_MAX);
  TRY_STATUS(audit.Write(audit.NewLine("sandbox").Text("action", "reset")));
  TRY_STATUS(stored.EmptyLayer(sandbox::LayerKind::kRoot));
  return stored.EmptyLayer(sandbox::LayerKind::kWorkspace);
}

absl::Status ControlOne(const sandbox::Store& store, const std::string& name, Action action) {
  TRY_STATUS(store.ReadMetadata(name));
  const sandbox::Address address{store.path(), name};
  if (action == Action::kPause) return Ask(address, &wire::Call::set_pause).status();
  if (action == Action::kResume) return Ask(address, &wire::Call::set_resume).status();
  // Moving a volume's files out can take any time.
  absl::Status asked =
      Ask(address, action == Action::kStop ? &wire::Call::set_stop : &wire::Call::set_reset,
          std::nullopt)
          .status();
  if (!absl::IsUnavailable(asked)) return asked;
  sandbox::StoredSandbox stored = TRY_STATUS(store.Find(name, sandbox::Lock::kExclusive));
  return action == Action::kStop ? absl::OkStatus() : ResetStopped(store, stored);
}

bool RemoveIfStale(const sandbox::Store& store, const std::string& name,
                   std::chrono::nanoseconds age) {
  absl::StatusOr<sandbox::StoredSandbox> stored = store.Find(name, sandbox::Lock::kExclusive);
  if (!stored.ok()) return false;
  struct stat log {};
  const time_t used =
      stat(store.AuditLogPath(name).c_str(), &log) == 0 ? log.st_mtime : stored->metadata().created;
  if (std::chrono::system_clock::now() - std::chrono::system_clock::from_time_t(used) < age)
    return false;
  if (sandbox::CountChanges(*stored).value_or(1) == 0) return std::move(*stored).Remove().ok();
  LogInfo(Cat("keeping ", name, ", which has unapplied changes"));
  return false;
}

}  // namespace

absl::StatusOr<int> Execute(const ControlOptions& options) {
  const sandbox::Store store = TRY_STATUS(sandbox::Store::Open());
  int exit_status = 0;
  for (const std::string& name : options.names) {
    const absl::Status done = ControlOne(store, name, options.action);
    if (done.ok()) continue;
    LogError(Cat(done.message()));
    exit_status = kExitFailed;
  }
  return exit_status;
}

absl::StatusOr<int> Execute(const CollectOptions& options) {
  const sandbox::Store store = TRY_STATUS(sandbox::Store::Open());
  std::vector<std::string> sandboxes = TRY_STATUS(store.Names());
  sandbox::SettleAbandoned(store);
  std::erase_if(sandboxes, [&](const std::string& name) {
    const absl::StatusOr<sandbox::Metadata> metadata = store.ReadMetadata(name);
    if (!metadata.ok()) return !absl::IsNotFound(metadata.status());
    if (metadata->ephemeral) return !store.Remove(name).ok();  // Its monitor was killed.
    return !options.older_than || !RemoveIfStale(store, name, *options.older_than);
  });
  const sandbox::Snapshots snapshots(store.path());
  std::vector<std::string> images = snapshots.Names();
  std::erase_if(images, [&](const std::string& name) {
    return !name.starts_with(sandbox::kImagePrefix) || !snapshots.Remove(name, store).ok();
  });
  const size_t unfinished = snapshots.RemoveUnfinished();
  sandbox::KeptLogs(store.path()).Prune();
  if (options.json) {
    TRY_STATUS(PrintJson(
        {{"sandboxes", sandboxes}, {"images", images}, {"unfinished_snapshots", unfinished}}));
    return 0;
  }
  for (const std::string& name : sandboxes) TRY_STATUS(Print(Cat("removed sandbox ", name, "\n")));
  for (const std::string& name : images) TRY_STATUS(Print(Cat("removed unpacked ", name, "\n")));
  if (unfinished > 0) TRY_STATUS(Print(Cat("removed unfinished snapshots: ", unfinished, "\n")));
  return 0;
}

absl::StatusOr<int> Execute(const ServeOptions& options) {
  return sandbox::BecomeOwnProgram(
      "picket-server", {options.listen, options.config, options.new_key, options.drop_keys});
}

}  // namespace picket::cli
