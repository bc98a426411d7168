// The tree is flattened as it is removed: each subdirectory is moved up to the top before it is
// emptied. So any depth needs three descriptors and no recursion, and `..` is never walked.
#include "sandbox/remove_tree.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <vector>

#include "base/fd.h"
#include "base/strings.h"

namespace picket::sandbox {
namespace {

// Removes anything but a directory that has entries. True if `name` is now gone.
Result<bool> RemoveLeaf(int parent, const std::string& name) {
  if (unlinkat(parent, name.c_str(), 0) == 0 || errno == ENOENT) return true;
  if (errno != EISDIR) return LastErrno();
  if (unlinkat(parent, name.c_str(), AT_REMOVEDIR) == 0) return true;
  if (errno != ENOTEMPTY && errno != EEXIST) return LastErrno();
  return false;
}

// Listing, emptying and moving a directory each need permissions that its owner may have dropped.
Result<> MakeAccessible(int parent, const std::string& name) {
  struct stat info {};
  TRY(Succeeded(fstatat(parent, name.c_str(), &info, AT_SYMLINK_NOFOLLOW)));
  if ((info.st_mode & S_IRWXU) == S_IRWXU) return Ok{};
  return Succeeded(fchmodat(parent, name.c_str(), S_IRWXU, AT_SYMLINK_NOFOLLOW));
}

Result<OwnedFd> Enter(int parent, const std::string& name) {
  TRY(MakeAccessible(parent, name));
  return OpenAt(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW);
}

Result<> MoveToTop(int parent, const std::string& name, int top, uint64_t& serial) {
  TRY(MakeAccessible(parent, name));
  while (renameat(parent, name.c_str(), top, Cat("removed-", serial++).c_str()) != 0) {
    if (errno != ENOTEMPTY && errno != EEXIST && errno != ENOTDIR) return LastErrno();
  }
  return Ok{};
}

// Leaves the directory `name` in `top` empty.
Result<> Flatten(int top, const std::string& name, uint64_t& serial) {
  const OwnedFd directory = TRY(Enter(top, name));
  for (const DirectoryEntry& entry : TRY(ListDirectory(directory.get()))) {
    if (TRY(RemoveLeaf(directory.get(), entry.name))) continue;
    TRY(MoveToTop(directory.get(), entry.name, top, serial));
  }
  return Ok{};
}

}  // namespace

Result<> RemoveTree(int parent, const std::string& name) {
  uint64_t serial = 0;
  while (!TRY(RemoveLeaf(parent, name))) {
    const OwnedFd top = TRY(Enter(parent, name));
    const std::vector<DirectoryEntry> entries = TRY(ListDirectory(top.get()));
    // Some network file systems keep entries that they do not list.
    if (entries.empty()) return Errno{ENOTEMPTY};
    for (const DirectoryEntry& entry : entries) {
      if (TRY(RemoveLeaf(top.get(), entry.name))) continue;
      TRY(Flatten(top.get(), entry.name, serial));
    }
  }
  return Ok{};
}

}  // namespace picket::sandbox
