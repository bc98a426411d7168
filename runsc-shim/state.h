// What is kept of each container, in a folder of its id beneath `--root`:
//
//   state.json   its Record, written before anything that `delete` would have to undo
//   control      its monitor's socket
//   created      empty; there once `create` has succeeded
//   started      the same for `start`
//   interface    the name of the one that it has, if it is on the `packet` uplink
//
// Whether it still runs is never stored, but asked of the kernel.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "runsc-shim/bundle/bundle.h"
#include "sandbox/cgroup/cgroup.h"

namespace picket::oci {

// Raised when an earlier reader would misread a record.
inline constexpr int kStateVersion = 1;

struct Record {
  std::string bundle;
  std::string rootfs;
  std::string oci_version;
  std::string created;
  StringMap annotations;
  std::vector<Hook> start_container;
  std::vector<Hook> poststart;
  std::vector<Hook> poststop;
  std::optional<int> oom_score_adjustment;
  std::string cgroup;  // From Cgroup::Save; empty if it has none.
  std::string audit_log;
  // The monitor. Its start time tells it from a later process of that number.
  pid_t pid = 0;
  uint64_t start_time = 0;
};

enum class Phase { kCreating, kCreated, kRunning, kPaused, kStopped };
std::string_view PhaseName(Phase phase);

class Container {
 public:
  // Comes locked.
  static absl::StatusOr<Container> Make(const std::string& root, const std::string& id);
  // NotFound if there is none. `lock` waits for any `create`, `start` or `delete` of it.
  static absl::StatusOr<Container> Find(const std::string& root, const std::string& id,
                                        bool lock = false);
  static absl::StatusOr<std::vector<std::string>> Ids(const std::string& root);

  const std::string& id() const { return id_; }
  int directory() const { return directory_.get(); }
  Record& record() { return record_; }
  const Record& record() const { return record_; }

  absl::Status Save() const;
  absl::Status SetMonitor(pid_t pid);
  // Reaching kCreated or kRunning. EEXIST the second time.
  Result<> Mark(Phase phase) const;
  // Empty for the `socket` uplink.
  Result<> SetInterface(const std::string& name) const;
  // A forked process holds the lock until it calls this too.
  void Unlock() { lock_ = {}; }
  bool locked() const { return lock_.valid(); }
  absl::Status Remove();

  // A pidfd, or none if the monitor has ended, and all of the container with it.
  OwnedFd Monitor() const;
  Phase phase() const;
  absl::StatusOr<std::unique_ptr<sandbox::Cgroup>> Cgroup() const;

  // As the runtime specification has it, with runc's additions.
  std::string StateJson(Phase phase, int indent = -1) const;
  std::string Owner() const;

 private:
  Container(std::string path, std::string id) : path_(std::move(path)), id_(std::move(id)) {}
  absl::Status OpenDirectory(bool lock);
  absl::Status Load();

  std::string path_;
  std::string id_;
  OwnedFd directory_;
  OwnedFd lock_;
  Record record_;
};

// So that no reader sees half of it. `path` is relative to `directory`.
Result<> ReplaceFile(int directory, const std::string& path, std::string_view content);

}  // namespace picket::oci
