// Making, removing and moving names.

#include <fcntl.h>

#include <cstdio>

#include "fs/operations.h"
#include "sentry/calls/calls.h"
#include "sentry/calls/paths.h"
#include "sentry/kernel.h"

namespace picket::sentry {
namespace {

Result<> Make(Task& task, GuestFd directory, GuestString path, const fs::NewFile& file) {
  // The guest may have closed them by now, which only a sweep finds out.
  if (fs::Node::TooManyRemovedDirectories()) task.kernel().open_files().AskForSweep();
  return fs::MakeFile(task.caller(), TRY(ResolveParent(task, directory, path)), file);
}

}  // namespace

Result<> SysMkdirat(Task& task, GuestFd directory, GuestString path, Mode mode) {
  return Make(task, directory, path, {S_IFDIR | (mode.value & 01777U)});
}

Result<> SysMkdir(Task& task, GuestString path, Mode mode) {
  return SysMkdirat(task, kWorkingDirectory, path, mode);
}

Result<> SysMknodat(Task& task, GuestFd directory, GuestString path, Mode mode) {
  const mode_t type = (mode.value & S_IFMT) == 0 ? S_IFREG : mode.value & S_IFMT;
  if (type == S_IFDIR) return Errno{EPERM};
  if (type != S_IFREG && type != S_IFIFO && type != S_IFSOCK && type != S_IFCHR &&
      type != S_IFBLK) {
    return Errno{EINVAL};
  }
  return Make(task, directory, path, {type | (mode.value & 07777U)});
}

Result<> SysMknod(Task& task, GuestString path, Mode mode) {
  return SysMknodat(task, kWorkingDirectory, path, mode);
}

Result<> SysSymlinkat(Task& task, GuestString target, GuestFd directory, GuestString path) {
  std::string text = TRY(CopyPath(task, target));
  if (text.empty()) return Errno{ENOENT};
  return Make(task, directory, path, {.mode = S_IFLNK | 0777, .target = std::move(text)});
}

Result<> SysSymlink(Task& task, GuestString target, GuestString path) {
  return SysSymlinkat(task, target, kWorkingDirectory, path);
}

Result<> SysLinkat(Task& task, GuestFd from_directory, GuestString from, GuestFd to_directory,
                   GuestString to, AtFlags flags) {
  TRY(flags.AllowOnly(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH));
  const int follow = flags.Has(AT_SYMLINK_FOLLOW) ? 0 : AT_SYMLINK_NOFOLLOW;
  const Target file = TRY(Resolve(task, from_directory, from, {flags.value | follow}));
  return fs::Link(task.caller(), *file, TRY(ResolveParent(task, to_directory, to)));
}

Result<> SysLink(Task& task, GuestString from, GuestString to) {
  return SysLinkat(task, kWorkingDirectory, from, kWorkingDirectory, to, {});
}

Result<> SysUnlinkat(Task& task, GuestFd directory, GuestString path, AtFlags flags) {
  TRY(flags.AllowOnly(AT_REMOVEDIR));
  const fs::Parent parent = TRY(ResolveParent(task, directory, path));
  return flags.Has(AT_REMOVEDIR) ? fs::RemoveDirectory(task.caller(), parent)
                                 : fs::Unlink(task.caller(), parent);
}

Result<> SysUnlink(Task& task, GuestString path) {
  return SysUnlinkat(task, kWorkingDirectory, path, {});
}

Result<> SysRmdir(Task& task, GuestString path) {
  return SysUnlinkat(task, kWorkingDirectory, path, {AT_REMOVEDIR});
}

Result<> SysRenameat2(Task& task, GuestFd from_directory, GuestString from, GuestFd to_directory,
                      GuestString to, unsigned flags) {
  if (flags != 0 && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE) return Errno{EINVAL};
  const fs::Parent source = TRY(ResolveParent(task, from_directory, from));
  const fs::Parent destination = TRY(ResolveParent(task, to_directory, to));
  return fs::Rename(task.caller(), source, destination, flags);
}

Result<> SysRenameat(Task& task, GuestFd from_directory, GuestString from, GuestFd to_directory,
                     GuestString to) {
  return SysRenameat2(task, from_directory, from, to_directory, to, 0);
}

Result<> SysRename(Task& task, GuestString from, GuestString to) {
  return SysRenameat(task, kWorkingDirectory, from, kWorkingDirectory, to);
}

}  // namespace picket::sentry
