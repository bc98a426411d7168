// Snapshots: files that never change, for sandboxes to start from. Each is STATE/snapshots/NAME:
//
//   snapshot.json   SnapshotInfo
//   root/           what lies under the root's layer
//   workspace/      the same for the workspace, if it has one
//
// One is made under a name that starts with a dot, and renamed once it is whole and on disk. Its
// folder is locked: shared by those who make or use it, and exclusively to remove it. The two trees
// are hostile.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "sandbox/config.h"

namespace picket::sandbox {

class Store;

// Those that `--image` keeps start so.
inline constexpr std::string_view kImagePrefix = "image-";

struct SnapshotInfo {
  int64_t created = 0;  // Seconds since the Unix epoch.
  // What it was made from: a sandbox, with the snapshot and the folder that it lay over, or an
  // image.
  std::string sandbox;
  std::string parent;
  std::string folder;
  std::string image;
  std::set<std::string> secrets;  // The names of those that were available.
  bool host_programs = false;     // Else root/ is a whole system.
  std::string workspace;          // The guest's path. Empty if it has none.
  Environment environment;        // An image's.
  uint64_t bytes = 0;

  std::string ToJson() const;
  static absl::StatusOr<SnapshotInfo> FromJson(std::string_view text, std::string_view name);
};

// It cannot be removed while this lives.
struct Snapshot {
  std::string name;
  std::string path;
  SnapshotInfo info;
  OwnedFd lock;
};

// Is removed unless it is committed.
class SnapshotDraft {
 public:
  SnapshotDraft(SnapshotDraft&&) = default;
  ~SnapshotDraft();

  int folder() const { return folder_.get(); }
  // Makes and opens a folder in it.
  absl::StatusOr<OwnedFd> AddTree(const std::string& name) const;
  // kAlreadyExists if the name has been taken meanwhile.
  absl::Status Commit(const SnapshotInfo& info);

 private:
  friend class Snapshots;
  SnapshotDraft() = default;

  OwnedFd parent_;
  OwnedFd folder_;
  std::string draft_name_;
  std::string name_;
};

class Snapshots {
 public:
  explicit Snapshots(std::string_view state_directory);

  const std::string& path() const { return path_; }
  std::vector<std::string> Names() const;  // Sorted.
  // With a slash, `name` is the folder of a snapshot in any store.
  absl::StatusOr<Snapshot> Open(const std::string& name) const;
  absl::StatusOr<SnapshotDraft> Begin(const std::string& name) const;
  // kFailedPrecondition if a sandbox of `store` lies over it, or it is open.
  absl::Status Remove(const std::string& name, const Store& store) const;
  // What was being made or removed when its process was killed. Returns how many.
  size_t RemoveUnfinished() const;

 private:
  std::string path_;
};

// Starts `config` from it. A workspace that has been chosen takes the place of the snapshot's.
void UseSnapshot(const Snapshot& snapshot, bool workspace_is_chosen, Config& config);

}  // namespace picket::sandbox
