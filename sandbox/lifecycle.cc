#include "sandbox/lifecycle.h"

#include <ctime>

#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "fs/changes/changes.h"
#include "sandbox/checkout.h"

namespace picket::sandbox {
namespace {

// A layer records changes to one tree, and means nothing over another.
absl::Status CheckSameTrees(const StoredSandbox& sandbox, const Metadata& wanted) {
  const Metadata& stored = sandbox.metadata();
  std::string was;
  if (stored.snapshot != wanted.snapshot) {
    was = stored.snapshot.empty() ? "no snapshot" : Cat("the snapshot ", stored.snapshot);
  } else if (stored.workspace != wanted.workspace) {
    was = Cat("the workspace ", stored.workspace, ", not ", wanted.workspace);
  } else if (stored.rootfs != wanted.rootfs) {
    was = stored.rootfs.empty() ? "the host's programs, not another root file system"
                                : Cat("the root file system ", stored.rootfs);
  } else if (stored.repo_ref != wanted.repo_ref) {
    was = stored.repo_ref.empty() ? "no repo_ref" : Cat("the repo_ref ", stored.repo_ref);
  } else if (wanted.ephemeral && !stored.ephemeral) {
    was = "a mode that keeps its files, which ephemeral mode would discard";
  } else {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(Cat("sandbox ", sandbox.name(), " was made with ", was,
                                           "; use the same again, choose another name, or remove "
                                           "it with `picket rm ",
                                           sandbox.name(), "`"));
}

// Writing to the workspace itself would pass the layer by, and leave it out of date.
absl::Status RetireWorkspaceLayer(StoredSandbox& sandbox) {
  if (TRY_STATUS(CountChanges(sandbox)) == 0) return sandbox.EmptyLayer(LayerKind::kWorkspace);
  return absl::FailedPreconditionError(
      Cat("sandbox ", sandbox.name(), " has unapplied changes, which workspace-write mode would ",
          "hide; first `picket apply ", sandbox.name(), "` or `picket rm ", sandbox.name(), "`"));
}

absl::StatusOr<StoredSandbox> OpenNamed(const Store& store, const Config& config,
                                        const Metadata& wanted) {
  const std::string& name = *config.name;
  // Of a run that was killed.
  if (const auto left = store.ReadMetadata(name); left.ok() && left->ephemeral)
    TRY_STATUS(store.Remove(name));
  StoredSandbox sandbox = TRY_STATUS(store.FindOrCreate(name, wanted));
  TRY_STATUS(CheckSameTrees(sandbox, wanted));
  Metadata next = sandbox.metadata();
  next.secrets.insert(wanted.secrets.begin(), wanted.secrets.end());
  if (!next.setup.policy_file.empty() && wanted.setup.policy_file.empty()) {
    LogWarning(Cat("sandbox ", name, " last ran under ", next.setup.policy_file,
                   ", and now has no policy"));
  }
  next.setup = wanted.setup;
  next.setup.profile = config.profile.value_or(sandbox.metadata().setup.profile);
  if (next.setup != sandbox.metadata().setup || next.secrets != sandbox.metadata().secrets) {
    TRY_STATUS(sandbox.Update(next));
  }
  return sandbox;
}

absl::Status FinishCheckout(StoredSandbox& sandbox) {
  Metadata metadata = sandbox.metadata();
  if (metadata.repo_ref.empty() || !metadata.commit.empty()) return absl::OkStatus();
  metadata.commit =
      TRY_STATUS(MakeCheckout(metadata.workspace, metadata.repo_ref, sandbox.LowerPath()));
  return sandbox.Update(metadata);
}

}  // namespace

absl::StatusOr<size_t> CountChanges(const StoredSandbox& sandbox) {
  OwnedFd layer = TRY_STATUS(sandbox.OpenLayer(LayerKind::kWorkspace));
  // An empty layer has no changes even if the workspace has gone.
  const std::string what = sandbox.LayerPath(LayerKind::kWorkspace);
  if (TRY_STATUS(Explain(ListDirectory(layer.get()), what)).empty()) return 0;
  return fs::changes::CountChanges(std::move(layer), sandbox.LowerPath());
}

absl::StatusOr<StoredSandbox> OpenForRun(const Store& store, const Config& config,
                                         const Grants& grants) {
  const Metadata wanted{.workspace = grants.workspace.host,
                        .rootfs = grants.RootLower(),
                        .command = config.command,
                        .created = time(nullptr),
                        .repo_ref = config.repo_ref,
                        .ephemeral = config.mode == Mode::kEphemeral,
                        .snapshot = config.snapshot,
                        .setup = {grants.workspace.guest, config.policy_file, config.mode,
                                  config.user, config.anonymous, config.network.uplink,
                                  config.profile.value_or(Profile::kStandard)},
                        .secrets = {config.secrets.begin(), config.secrets.end()}};
  StoredSandbox sandbox =
      TRY_STATUS(config.name ? OpenNamed(store, config, wanted) : store.CreateUnnamed(wanted));
  if (absl::Status made = FinishCheckout(sandbox); !made.ok()) {
    std::move(sandbox).Remove().IgnoreError();  // No guest has run in it.
    return made;
  }
  if (config.name && config.mode == Mode::kWorkspaceWrite)
    TRY_STATUS(RetireWorkspaceLayer(sandbox));
  return sandbox;
}

absl::StatusOr<size_t> Settle(const Store& store, StoredSandbox sandbox) {
  const bool ephemeral = sandbox.metadata().ephemeral;
  const absl::StatusOr<size_t> changes =
      ephemeral ? absl::StatusOr<size_t>(0) : CountChanges(sandbox);
  if (ephemeral || (changes.ok() && *changes == 0 && store.IsProvisional(sandbox.name()))) {
    TRY_STATUS(std::move(sandbox).Remove());
    return 0;
  }
  TRY_STATUS(sandbox.Keep());
  if (changes.ok()) return *changes;
  return absl::Status(changes.status().code(),
                      Cat("sandbox ", sandbox.name(), " is kept, but its changes cannot be read: ",
                          changes.status().message()));
}

std::vector<std::string> SettleAbandoned(const Store& store) {
  std::vector<std::string> kept;
  // Whatever fails here stays as it is, where `picket ls` shows it.
  for (const std::string& name : store.Names().value_or(std::vector<std::string>())) {
    if (!store.IsProvisional(name) || store.IsBusy(name)) continue;
    absl::StatusOr<StoredSandbox> sandbox = store.Find(name, Lock::kExclusive);
    if (!sandbox.ok()) store.RemoveIfUnfinished(name).IgnoreError();
    if (!sandbox.ok() || !store.IsProvisional(name)) continue;
    if (Settle(store, *std::move(sandbox)).value_or(1) > 0) kept.push_back(name);
  }
  return kept;
}

}  // namespace picket::sandbox
