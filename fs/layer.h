// A layer: what a sandbox changed in one tree, as stored on disk.
//
// A layer's directory holds `journal` and `data/`. Names, directories, symlinks, owners and modes
// exist only as records of the journal, which is replayed into memory on opening; the bytes of
// regular file N are the host file `data/N`. So every operation is one atomic append, nothing that
// the guest makes is a name, symlink or mode on the host, and a reader never walks a hostile tree.
//
// A layer may lie over a host directory, its lower tree. A directory with an origin is merged: it
// shows the lower directory at the origin's path, wherever it has been renamed to, except for the
// names in its own entries. Every other inode is whole in the layer.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "base/fd.h"
#include "base/result.h"
#include "fs/stamp.h"

namespace picket::fs {

using InodeId = uint64_t;
inline constexpr InodeId kWhiteout = 0;   // As an entry: hides the lower name.
inline constexpr InodeId kRootInode = 1;  // Absent while nothing has changed.

// The lower file that an inode was copied from.
struct Origin {
  std::string path;  // From the lower root, without a leading slash; empty for the root.
  Stamp stamp;       // As it was when copied.
};

// What the journal stores of an inode. The size and the access and modification times of a regular
// file are those of its data file.
struct InodeRecord {
  InodeId id = 0;
  mode_t mode = 0;  // Type and permissions: directory, regular file, symlink, FIFO or socket.
  uid_t uid = 0;    // As the guest sees them.
  gid_t gid = 0;
  Time accessed;
  Time modified;
  Time changed;
  Time born;
  std::string target;  // Of a symlink.
  std::map<std::string, std::string, std::less<>> xattrs;
  std::optional<Origin> origin;
  // A regular file was opened for writing or truncated. Otherwise one with an origin still has the
  // origin's bytes, and was copied only to be renamed, linked, locked or given other attributes.
  bool written = false;
  // A directory's subdirectories; for a merged one, how many more it has than the lower one.
  int32_t subdirectories = 0;
};

struct LayerInode : InodeRecord {
  std::map<std::string, InodeId, std::less<>> entries;  // Of a directory.
  std::vector<std::pair<InodeId, std::string>> names;   // The entries that lead here.
  bool stored = false;  // In the layer. False once the last name has gone.
};

// A lower file with several hard links, some of which the layer covers.
struct JoinedFile {
  uint32_t lower_names = 0;   // How many names still show through.
  InodeId inode = kWhiteout;  // The copy that those names lead to, if there is one.
};

// Steps that take effect together or not at all, in the order given.
struct LayerEdit {
  // Adds an inode or replaces its record. Its type never changes.
  struct Put {
    InodeRecord record;
    // An inode that is held but not stored (a linked O_TMPFILE) returns as this same object.
    std::shared_ptr<LayerInode> revived;
  };
  struct SetEntry {
    InodeId directory = 0;
    std::string name;
    std::optional<InodeId> inode;  // Nothing: forget the name, and let the lower one show.
    int32_t subdirectories = 0;    // Added to the directory's count.
    std::optional<Time> touch;     // The directory's new modification and change time.
  };
  // Notes which version of a lower path the guest replaced or removed. `apply` overwrites no other.
  struct SetBase {
    std::string path;
    std::optional<Stamp> stamp;  // Nothing: forget it.
  };

  std::vector<Put> puts;
  std::vector<SetEntry> entries;
  std::vector<SetBase> bases;
  std::vector<std::pair<FileId, JoinedFile>> joins;
  std::vector<FileId> forgotten_joins;
};

// The most that one layer may hold.
struct LayerLimits {
  size_t inodes = 2'000'000;
  size_t entries = 4'000'000;  // Whiteouts included.
  size_t bases = 2'000'000;
  size_t memory = size_t{2} << 30;  // For all of these, with names, paths and xattrs.
};

// Not thread-safe. The caller makes sure that one process at a time has a layer open for writing.
//
// Invariants, which hold for a hostile journal too (it fails to open otherwise):
//  - Entry names are single components, and origin and base paths stay beneath the lower root.
//  - Every entry leads to a stored inode, and the directories form one tree from kRootInode.
//  - After each edit, an inode that no entry and no joined file with lower names leads to is
//    dropped, with its data file and, for a directory, its entries.
class Layer {
 public:
  enum class Access { kRead, kWrite };

  // Opens the layer in `directory`, which may be empty. A torn last record is ignored.
  static absl::StatusOr<std::unique_ptr<Layer>> Open(OwnedFd directory, Access access,
                                                     const LayerLimits& limits = {});
  // A layer without a journal, which ends with this object. Data files go into `data_directory`.
  static std::unique_ptr<Layer> Transient(OwnedFd data_directory, const LayerLimits& limits = {});
  ~Layer();

  // Null if not stored. The object stays the same, and current, for as long as it is held.
  std::shared_ptr<LayerInode> Find(InodeId id) const;
  const Stamp* FindBase(std::string_view path) const;
  const JoinedFile* FindJoined(const FileId& id) const;
  const absl::flat_hash_map<std::string, Stamp>& bases() const;
  const absl::flat_hash_map<FileId, JoinedFile>& joined_files() const;

  // An id that no inode of this layer has, and no data file.
  InodeId NewInodeId();
  // Holds a file, named by DataName, for each stored regular file. Make it before the inode's Put.
  int data_directory() const;
  static std::string DataName(InodeId id);
  // Opens a data file with O_RDONLY, O_WRONLY or O_RDWR. EINVAL if it is not a regular file.
  Result<OwnedFd> OpenData(InodeId id, int access) const;

  // Appends the edit to the journal, then applies it. On failure nothing has changed. ENOSPC also
  // when the layer would outgrow its limits, though an edit that adds no inode, entry or base
  // always fits. EINVAL if it would break an invariant.
  Result<> Commit(const LayerEdit& edit);
  // The descriptors to fsync for the edits so far to outlast a power cut; none if there were none
  // since the last call.
  Result<std::vector<OwnedFd>> TakeUnsynced();

 private:
  struct State;
  explicit Layer(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace picket::fs
