// What each guest descriptor is.
//
// close, dup and fork are not trapped, so there is no table of descriptors. Instead, whenever the
// sentry hands one out it notes which node the host file behind it stands for; a descriptor is
// later recognised by that file's mount and inode. Notes that no process needs are swept.
//
// The guest may not hold a directory of a granted tree, or an O_PATH handle: both carry names. It
// gets a stand-in, an empty directory that it cannot search.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fs/node.h"

namespace picket::sentry {

// A directory's entries, each at an offset that stays its own while the directory changes.
struct Listing {
  std::vector<std::pair<uint64_t, DirectoryEntry>> entries;  // By offset.
  uint64_t next_offset = 1;
};

struct OpenFile {
  fs::NodePtr node;
  std::string stand_in;  // Its name in the stand-in directory. Empty for a real descriptor.
  Listing listing;
  int sweeps_unseen = 0;
  fs::FileId id;         // Of the host file.
  bool written = false;  // The guest has opened it for writing.
};

class OpenFiles {
 public:
  static constexpr size_t kMaxFiles = size_t{1} << 20;

  // `stand_ins` is the root of a file system that holds nothing else.
  explicit OpenFiles(OwnedFd stand_ins) : stand_ins_(std::move(stand_ins)) {}

  // Notes that `fd`, which the guest is about to get, is `node`. ENFILE past the limit.
  Result<OpenFile*> Note(int fd, fs::NodePtr node);
  Result<std::pair<OwnedFd, OpenFile*>> OpenStandIn(const fs::NodePtr& node, int flags);

  // Descriptors of a file have another inode from now on.
  void Renumber(const struct statx& before, const struct statx& after);

  std::shared_ptr<OpenFile> Find(const struct statx& info) const;
  // Every note of a host inode number, with its device.
  std::vector<std::pair<uint64_t, fs::NodePtr>> FindByInode(uint64_t inode) const;

  // Whether a descriptor or mapping may be left through which the guest can write the host file.
  bool MayBeWritten(const fs::FileId& id) const;

  // Counts memory that a note has taken, in entries of a listing.
  void Charge(size_t entries) { pressure_ += entries / 64; }
  void AskForSweep() { pressure_ = sweep_after_ + 1; }
  bool WantsSweep() const { return pressure_ > sweep_after_; }
  // Drops notes of inodes that were in use at neither this sweep nor the last: one look can miss a
  // descriptor that is being moved. `in_flight` says that some are waiting in sockets, unseen.
  void Sweep(const absl::flat_hash_set<uint64_t>& inodes_in_use, bool in_flight);

 private:
  using Key = std::tuple<uint64_t, uint64_t, uint64_t>;  // Inode, device, mount.
  static constexpr size_t kLeastBetweenSweeps = 1024;

  static Key KeyOf(const struct statx& info);
  Result<OpenFile*> Insert(int fd);

  OwnedFd stand_ins_;
  std::map<Key, std::shared_ptr<OpenFile>> files_;
  absl::flat_hash_map<const fs::Node*, OpenFile*> stand_in_of_;
  uint64_t next_stand_in_ = 0;
  size_t pressure_ = 0;
  size_t sweep_after_ = kLeastBetweenSweeps;
};

}  // namespace picket::sentry
