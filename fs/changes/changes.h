// What a sandbox changed: how the guest's view of a workspace differs from the host's folder, as
// that is now. Whatever only the host did is no change.
//
// The layer is hostile. It must not be open for writing elsewhere.
#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "fs/changes/host_tree.h"
#include "fs/layer.h"

namespace picket::fs::changes {

// How many paths `picket diff --stat` would list. Zero means that dropping the layer loses nothing.
absl::StatusOr<size_t> CountChanges(OwnedFd layer_directory, const std::string& workspace);

// A file as the guest sees it.
struct GuestFile {
  mode_t mode = 0;
  std::shared_ptr<LayerInode> inode;  // Null if it is read from the lower tree.
  // Where the name was found in the lower tree; for a merged directory, its origin.
  std::optional<std::string> lower_path;
};

// What the host has done to a path since the guest saw it.
enum class Conflict { kNone, kChanged, kCreated, kRemoved };

struct Change {
  std::string path;
  std::optional<HostFile> before;
  std::optional<GuestFile> after;
  Conflict conflict = Conflict::kNone;
  size_t descendants = 0;  // How many of the changes that follow lie beneath this one.

  // Zero where there is no file.
  mode_t old_mode() const { return before ? before->stamp.mode : 0; }
  mode_t new_mode() const { return after ? after->mode : 0; }
  // A directory that comes or goes with what is in it, and so needs no mention.
  bool IsImplied() const { return descendants > 0 && (!before || !after); }
};

// A name of the view that stands for no entry of the layer, though the host has something else at
// its path: it lies in a renamed directory, or is another link to a file that the guest changed.
struct Borrowed {
  std::string path;
  GuestFile file;
};

struct Comparison {
  std::vector<Change> changes;     // Sorted by component, so a directory precedes its content.
  std::vector<Borrowed> borrowed;  // In the same order.
};

// A workspace's layer, with the folder under it.
struct Workspace {
  static absl::StatusOr<Workspace> Open(OwnedFd layer_directory, Layer::Access access,
                                        const std::string& path,
                                        const std::vector<std::string>& masked = {});

  // Like HostTree::OpenContent. `path` is for the error.
  absl::StatusOr<OwnedFd> OpenContent(const GuestFile& file, std::string_view path) const;

  std::unique_ptr<Layer> layer;
  HostTree host;
};

// Looks only at what the layer names, at directories that were renamed, removed or replaced, and,
// if the guest changed a file with several hard links, at the whole tree to find them.
// Fails on a path of PATH_MAX bytes or more, which few tools could handle.
absl::StatusOr<Comparison> Compare(const Workspace& workspace);

// The type and permissions that a guest's file gets on the host: no set-id bit, and nothing that
// its owner cannot read.
mode_t CarriedMode(mode_t mode);

inline bool HasContent(mode_t mode) { return S_ISREG(mode) || S_ISLNK(mode); }

}  // namespace picket::fs::changes
