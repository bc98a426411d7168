// The view's only way to the host's files.
//
// A HostFile is reached from the root of a granted tree one name at a time, and no step follows a
// symlink or "..". Whatever then acts on the file goes through a handle that was checked to be that
// same file, so the host swapping a name meanwhile cannot redirect it.
#pragma once

#include <sys/statfs.h>

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "base/fd.h"
#include "base/result.h"
#include "fs/attributes.h"

namespace picket::fs {

class HostFile;
using HostFilePtr = std::shared_ptr<HostFile>;

// How the host's owners read in the guest.
struct IdMap {
  // Otherwise the sentry is one host user and group, `own_uid` and `own_gid`. Their files are
  // `uid`'s and `gid`'s in the guest, and everyone else's are root's.
  bool identity = true;
  uid_t uid = 0;
  gid_t gid = 0;
  uid_t own_uid = 0;
  gid_t own_gid = 0;
};

// What a view's HostFiles share. Not thread-safe; outlives its files.
//
// The working directory must be the root of a procfs: the sentry has no other path to one.
class Host {
 public:
  // At most `max_handles` files are kept open, but for roots and pinned ones.
  static Result<std::unique_ptr<Host>> Create(IdMap ids, size_t max_handles);

  // Starts a guest's call: what was learnt during earlier ones is now only recent.
  void BeginCall();
  // Closes the handles that are only kept for speed.
  void CloseHandles();
  // Makes all that is known out of date.
  void Forget() { ++generation_; }
  // For trees that are not on nodev mounts: from now on, no device beneath a root can be opened.
  void RefuseDevices() { refuses_devices_ = true; }

  absl::Time call_began() const { return now_; }
  const IdMap& ids() const { return ids_; }
  // Opens anew the file behind one of our descriptors. Thread-safe.
  Result<OwnedFd> Reopen(int fd, int flags) const;
  // Names one of our descriptors, for calls that take only a path.
  static std::string PathOf(int fd);

  // Host files that the view no longer reads, because their content went to a private copy. Guest
  // descriptors that are open on them should follow. The sentry empties this.
  std::vector<FileId>& copied() { return copied_; }

  // Is told when a file, and every descriptor of it, gets other numbers. See HostFile::Changing.
  std::function<void(const struct statx& before, const struct statx& after)> on_renumbered;
  // Is told before a guest's inotify hears of a change on the host.
  std::function<void()> on_change_reported;

 private:
  friend class HostFile;
  Host(IdMap ids, size_t max_handles, OwnedFd own_fds)
      : ids_(ids), max_handles_(max_handles), own_fds_(std::move(own_fds)) {}

  IdMap ids_;
  size_t max_handles_;
  OwnedFd own_fds_;
  bool refuses_devices_ = false;
  uint64_t call_ = 1;
  uint64_t generation_ = 1;
  absl::Time now_;
  std::list<HostFile*> handles_;  // Most recently used first.
  std::vector<FileId> copied_;
};

class HostFile : public std::enable_shared_from_this<HostFile> {
 public:
  // How long a directory or symlink is trusted without asking the host again.
  static constexpr absl::Duration kRecent = absl::Milliseconds(5);

  // A file that has no name: the root of a tree, or an O_TMPFILE. It keeps `fd`.
  static Result<HostFilePtr> Adopt(Host& host, OwnedFd fd);
  HostFile(Host& host, HostFilePtr parent, std::string name, const struct statx& info);
  ~HostFile();

  Result<HostFilePtr> Child(std::string_view name);
  const HostFilePtr& parent() const { return parent_; }
  const std::string& name() const { return name_; }
  // From the root of its tree, without a leading slash.
  std::string Path() const;
  // Records a rename that we made.
  void MovedTo(HostFilePtr parent, std::string name);

  // As last seen.
  const struct statx& info() const { return info_; }
  FileId id() const { return FileId::Of(info_); }
  mode_t type() const { return info_.stx_mode & S_IFMT; }
  Attributes GuestAttributes();

  // Whether its name still leads here: now, or for a directory or symlink, recently.
  bool StillNamed();
  bool IsNamedNow();
  // Brings info() up to date, if the file can still be reached.
  void Refresh();
  // Says that we changed it.
  void Touch() { seen_call_ = seen_generation_ = 0; }
  // Takes the result of a statx made in this call, if it is of this file.
  void Observe(const struct statx& info);

  // A descriptor of the file, good until a few other files have been asked for theirs.
  Result<int> Handle();
  // Keeps the file within reach even when its name has gone.
  Result<> Pin();
  // Lets go of an unpinned handle. While one is open, the host does not free a deleted file, or
  // report IN_DELETE_SELF for it.
  void CloseHandle();
  // Does the same as Pin for a while, with a descriptor that the caller has, and its statx.
  void Lend(int fd, const struct statx& info);
  void EndLoan() { lent_ = -1; }

  Result<OwnedFd> Open(int flags);
  Result<> Truncate(int64_t size);
  Result<std::string> ReadLink();
  Result<std::vector<DirectoryEntry>> List();
  Result<struct statfs> StatFs();
  // Of the "user." namespace only.
  Result<std::vector<std::string>> ListXattrs();
  Result<std::string> GetXattr(const std::string& name);

  // Runs `use` on a descriptor of the file. Only a directory's is kept open afterwards: any other
  // would hold a deleted file's space.
  template <typename Use>
  auto WithHandle(Use use) -> decltype(use(0)) {
    auto result = use(TRY(Handle()));
    if (type() != S_IFDIR) CloseHandle();
    return result;
  }

  // WithHandle, for a change to the file or its names. The host's overlayfs copies the file up
  // then, and may give the copy other numbers: it does if the file has several hard links.
  template <typename Change>
  auto Changing(Change change) -> decltype(change(0)) {
    return WithHandle([&](int handle) {
      auto result = change(handle);
      if (layered_ && type() != S_IFDIR) FollowCopyUp(handle);
      return result;
    });
  }
  bool layered() const { return layered_; }
  // On a file system of a kind whose times show every change, at once.
  bool local() const { return local_; }

 private:
  // For the root of a host mount.
  Result<> Examine();
  bool IsSame(const struct statx& info) const;
  void FollowCopyUp(int handle);
  Result<> OpenHandle();

  Host& host_;
  HostFilePtr parent_;
  std::string name_;
  struct statx info_ {};
  std::string link_target_;
  uint64_t seen_call_ = 0;
  uint64_t seen_generation_ = 0;
  uint64_t named_call_ = 0;
  absl::Time named_at_;
  OwnedFd handle_;
  int lent_ = -1;
  bool pinned_ = false;
  bool local_ = false;
  bool layered_ = false;                     // On a file system that copies files up.
  std::list<HostFile*>::iterator position_;  // In host_.handles_, if handle_ is open and unpinned.
};

// statx with kStatxFields, never following a symlink. An empty name means `fd` itself.
Result<struct statx> StatAt(int fd, const std::string& name = {});

}  // namespace picket::fs
