#include "fs/open.h"

#include <fcntl.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "fs/guards.h"

namespace picket::fs {
namespace {

constexpr int kTemporaryBit = O_TMPFILE & ~O_DIRECTORY;

int AccessOf(int flags) {
  const int mode = flags & O_ACCMODE;
  const bool writes = mode != O_RDONLY || (flags & O_TRUNC) != 0;
  return (mode != O_WRONLY ? R_OK : 0) | (writes ? W_OK : 0);
}

Result<OpenNode> CreateRegular(const Caller& caller, const NodePtr& directory,
                               const std::string& name, int flags, mode_t mode) {
  TRY(CheckEntryChangeable(caller, *directory, name.empty() ? "#" : name, EntryChange::kFile,
                           EntryAct::kOpenNew));
  // O_EXCL keeps an O_TMPFILE from being linked.
  const int open_flags = DescriptionFlags(flags) | (flags & O_EXCL);
  const NewFile file = TRY(
      WithOwner(caller, *directory, {.mode = S_IFREG | (mode & 07777), .open_flags = open_flags}));
  caller.view.WillChange({directory.get()});
  OpenNode made = TRY(directory->Create(name, file));
  caller.view.Added(directory, name, made.node);
  if (name.empty()) return made;
  caller.view.watches().OnEntry(*directory, name, IN_CREATE);
  NoteMade(*made.node);
  TRY(AfterOpenNew(made));
  return made;
}

Result<OpenNode> OpenTemporary(const Caller& caller, NodePtr start, std::string_view path,
                               int flags, mode_t mode) {
  const NodePtr directory =
      TRY(Walk(caller).Resolve(std::move(start), path, (flags & O_NOFOLLOW) == 0));
  if (!directory->is_directory()) return Errno{ENOTDIR};
  return CreateRegular(caller, directory, "", flags, mode);
}

// A final symlink is followed even if it dangles: its target is then made.
Result<OpenNode> OpenOrCreate(const Caller& caller, NodePtr start, std::string path, int flags,
                              mode_t mode) {
  Walk walk(caller);
  while (true) {
    const Parent parent = TRY(walk.ResolveParent(std::move(start), path));
    if (parent.ordinary() && parent.trailing_slash) return Errno{EISDIR};
    Result<NodePtr> found = walk.Last(parent);
    if (found.Is(ENOENT)) {
      Result<OpenNode> made = CreateRegular(caller, parent.directory, parent.name, flags, mode);
      if (!made.Is(EEXIST) || (flags & O_EXCL) != 0) return made;
      found = walk.Last(parent);  // The host made it first.
    }
    NodePtr node = TRY(std::move(found));
    if ((flags & O_EXCL) != 0) return Errno{EEXIST};
    if (node->is_symlink() && (flags & O_NOFOLLOW) == 0) {
      NodePtr target = TRY(walk.EnterLink(*node));
      if (!target) {
        path = TRY(node->ReadLink());
        start = parent.directory;
        continue;
      }
      node = std::move(target);
    }
    if (node->is_directory()) return Errno{EISDIR};
    return OpenExisting(caller, std::move(node), flags);
  }
}

Result<OpenNode> OpenOnce(const Caller& caller, NodePtr start, std::string_view path, int flags,
                          mode_t mode) {
  if ((flags & kTemporaryBit) != 0)
    return OpenTemporary(caller, std::move(start), path, flags, mode);
  if ((flags & O_CREAT) != 0) {
    return OpenOrCreate(caller, std::move(start), std::string(path), flags, mode);
  }
  NodePtr node = TRY(Walk(caller).Resolve(std::move(start), path, (flags & O_NOFOLLOW) == 0));
  return OpenExisting(caller, std::move(node), flags);
}

}  // namespace

int DescriptionFlags(int flags) {
  return flags & (O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC | O_DSYNC | O_DIRECT);
}

Result<int> CheckOpenFlags(int flags) {
  if ((flags & O_PATH) != 0) flags &= O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
  if ((flags & O_CREAT) != 0 && (flags & O_DIRECTORY) != 0) return Errno{EINVAL};
  if ((flags & kTemporaryBit) != 0 &&
      ((flags & O_DIRECTORY) == 0 || (flags & O_ACCMODE) == O_RDONLY)) {
    return Errno{EINVAL};
  }
  return flags;
}

Result<OpenNode> Open(const Caller& caller, const NodePtr& start, std::string_view path, int flags,
                      mode_t mode) {
  // The host can replace a file between our finding and opening it, as editors do when they save.
  for (int tries = 8;; --tries) {
    Result<OpenNode> opened = OpenOnce(caller, start, path, flags, mode);
    if (!opened.Is(ESTALE) || tries == 0) return opened;
    caller.view.host().Forget();
  }
}

Result<OpenNode> OpenExisting(const Caller& caller, NodePtr node, int flags) {
  if ((flags & O_DIRECTORY) != 0 && !node->is_directory()) return Errno{ENOTDIR};
  if ((flags & O_PATH) != 0) {
    if (!node->is_directory()) TRY(node->Pin());
    return OpenNode{std::move(node)};
  }
  if (node->is_symlink()) return Errno{ELOOP};
  if (!node->is_regular() && !node->is_directory()) flags &= ~O_TRUNC;
  const int access = AccessOf(flags);
  const bool writes = (access & W_OK) != 0;
  if (node->is_directory() && writes) return Errno{EISDIR};
  if (node->is_regular() && writes) TRY(CheckChangeable(*node, "open"));
  TRY(CheckAccess(caller, *node, access));
  const Attributes attributes = TRY(node->StatRecent());
  if ((flags & O_NOATIME) != 0 && !caller.credentials.Controls(attributes)) return Errno{EPERM};

  if (node->is_directory()) return OpenNode{std::move(node)};
  if (node->type() == S_IFSOCK) return Errno{ENXIO};
  if (node->is_regular() && writes) TRY(BeginWriting(caller, *node));
  OwnedFd fd = node->type() == S_IFIFO
                   ? TRY(caller.view.FifoHandle(*node))
                   : TRY(node->Open(DescriptionFlags(flags) | (flags & O_TRUNC)));
  if (node->is_regular() && (access & R_OK) != 0) NoteRead(*node);
  if (node->is_regular() && writes) NoteChange("open", *node);
  return OpenNode{std::move(node), std::move(fd)};
}

}  // namespace picket::fs
