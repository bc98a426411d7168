// Sandboxes as stored on disk. Each is a directory STATE/sandboxes/NAME that holds:
//
//   metadata      wire::StoredMetadata
//   lock          held by whoever uses the sandbox; the kernel frees it when they die
//   provisional   present until someone decides to keep the sandbox
//   audit.jsonl   the audit log (audit_log.h), once there has been an event
//   approvals     a socket (approval_socket.h), during a run that may ask for approval
//   control       a socket (resident/link.h), while the sandbox stays up
//   messages      what its monitor has said since it last started
//   root/         the layer (fs/layer.h) of the guest's "/"
//   workspace/    the layer over the workspace
//   checkout/     with a repo_ref, what that layer lies over (checkout.h)
//   volume*       during a run with a hard disk limit, what has the two layers (volume.h)
//
// The sentry can write the two layer directories and nothing else, so they are hostile and the
// rest is trusted. A directory without metadata is being made or removed, or is damaged.
#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/fd.h"
#include "policy/paths.h"
#include "sandbox/config.h"
#include "sandbox/volume.h"

namespace picket::sandbox {

// What it takes to see a sandbox's files again as its last run did.
struct Setup {
  std::string workspace;  // The guest's path. Empty if an earlier release made the sandbox.
  std::string policy_file;
  Mode mode = Mode::kReview;
  std::optional<UserIds> user;
  bool anonymous = false;
  UplinkChoice uplink;
  Profile profile = Profile::kStandard;

  bool operator==(const Setup&) const = default;
};

struct Metadata {
  std::string workspace;  // The host folder under the workspace layer; absolute, no symlinks.
  std::string rootfs;     // The same for the root layer; empty if it lies over nothing.
  std::vector<std::string> command;  // Of the first run.
  int64_t created = 0;               // Seconds since the Unix epoch.

  std::vector<policy::ReviewRule> review_rules;  // Of all its runs.
  std::string repo_ref;
  std::string commit;  // Of `repo_ref`, once the checkout is whole.
  bool ephemeral = false;
  std::string snapshot;  // The folder of the one that it started from.
  Setup setup;
  std::set<std::string> secrets;  // The names of those that any of its runs had.
};

enum class LayerKind { kRoot, kWorkspace };

enum class Lock {
  kShared,     // To read the layers.
  kExclusive,  // To run, apply or remove.
};

// A sandbox, locked for as long as this object lives.
class StoredSandbox {
 public:
  const std::string& name() const { return name_; }
  const Metadata& metadata() const { return metadata_; }

  const std::string& path() const { return path_; }
  std::string LayerPath(LayerKind kind) const;
  // What the workspace layer lies over: the workspace, or its checkout.
  std::string LowerPath() const;
  // The layer's directory, for fs::Layer::Open.
  absl::StatusOr<OwnedFd> OpenLayer(LayerKind kind) const;

  // These need the exclusive lock.
  void EndProvisional();
  absl::Status Keep();  // Ends its being provisional, and its disk limit.
  // Until Keep or Remove, the layers cannot grow past `limit`, and have other paths. Fails as
  // Volume::Pack does.
  absl::Status LimitDisk(int64_t limit, bool reserve = false);
  absl::Status EmptyLayer(LayerKind kind);
  absl::Status Update(const Metadata& metadata);
  absl::Status Remove() &&;  // Its log stays: see kept_logs.h.

 private:
  friend class Store;
  StoredSandbox() = default;

  absl::Status Load();
  absl::Status Initialize(const Metadata& metadata);

  std::string name_;
  std::string path_;
  OwnedFd directory_;
  OwnedFd lock_;
  Metadata metadata_;
  std::unique_ptr<Volume> volume_;
};

// All of one user's sandboxes. A sandbox in use is kUnavailable: at once if it is locked
// exclusively, and after a short wait if it is only being read.
class Store {
 public:
  // In the caller's state directory (state_directory.h).
  static absl::StatusOr<Store> Open();
  // `path` is absolute, and has no symlinks.
  static absl::StatusOr<Store> Open(const std::string& path);

  const std::string& path() const { return path_; }
  static std::string SandboxesPath(std::string_view state_directory);
  std::string AuditLogPath(std::string_view name) const;

  // kNotFound if there is no such sandbox.
  absl::StatusOr<StoredSandbox> Find(std::string_view name, Lock lock) const;
  // These lock exclusively. A new sandbox with a name is kept; one without is provisional.
  absl::StatusOr<StoredSandbox> FindOrCreate(std::string_view name, const Metadata& metadata) const;
  absl::StatusOr<StoredSandbox> CreateUnnamed(const Metadata& metadata) const;
  // Removes a sandbox even if it is damaged.
  absl::Status Remove(std::string_view name) const;
  // Removes it only if it has no metadata, as when making or removing it was interrupted.
  absl::Status RemoveIfUnfinished(std::string_view name) const;

  // These take no lock, so they never get in a run's way, and their answers may be stale.
  absl::StatusOr<std::vector<std::string>> Names() const;  // Sorted.
  absl::StatusOr<Metadata> ReadMetadata(std::string_view name) const;
  absl::StatusOr<StoredSandbox> Peek(
      std::string_view name) const;          // Its layers are not to be used.
  bool IsBusy(std::string_view name) const;  // Locked exclusively.
  bool IsProvisional(std::string_view name) const;

 private:
  Store(std::string path, OwnedFd sandboxes)
      : path_(std::move(path)), sandboxes_(std::move(sandboxes)) {}

  // Locks the directory without reading it.
  absl::StatusOr<StoredSandbox> Acquire(std::string_view name, Lock lock) const;

  std::string path_;
  OwnedFd sandboxes_;
};

// A name is 1 to 64 letters, digits, '.', '_' or '-', and starts with a letter or digit.
absl::Status ValidateName(std::string_view name, std::string_view of = "sandbox");

}  // namespace picket::sandbox
