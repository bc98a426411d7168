// Asking about a file.

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "fs/operations.h"
#include "sentry/calls/calls.h"
#include "sentry/calls/paths.h"
#include "sentry/kernel.h"
#include "sentry/lane/publisher.h"

namespace picket::sentry {
namespace {

constexpr int kStatFlags =
    AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT | AT_STATX_SYNC_TYPE;
constexpr int kFlagsAreValid = 0x20;  // ST_VALID

// Lets the fast lane answer the next such question.
void Publish(const Task& task, const Target& target, int granted = 0) {
  Publisher* lane = task.lane();
  if (lane == nullptr) return;
  const OpenFile* file = target.descriptor ? target.descriptor->file() : nullptr;
  if (file != nullptr) lane->OnHeld(*file);
  if (file == nullptr || target->is_directory()) lane->OnExamined(target.node, granted);
}

Result<> CopyStatOut(Task& task, const Target& target, GuestPtr<struct stat> out) {
  Publish(task, target);
  return task.memory().Write(out, TRY(StatusOf(*target)).file);
}

Result<> CopyStatfsOut(Task& task, const Target& target, GuestPtr<struct statfs> out) {
  struct statfs info = TRY(target->StatFs());
  info.f_fsid = {{target->mount().id, 0}};
  const fs::Mount& mount = target->mount();
  info.f_flags = kFlagsAreValid | (mount.read_only ? ST_RDONLY : 0) |
                 (mount.no_set_id ? ST_NOSUID : 0) | (mount.no_devices ? ST_NODEV : 0) |
                 (mount.no_exec ? ST_NOEXEC : 0);
  return task.memory().Write(out, info);
}

// With AT_EMPTY_PATH, the stat calls also take a null path.
Result<Target> ResolveForStat(Task& task, GuestFd directory, GuestString path, AtFlags flags) {
  const bool absent = path.address == 0 && flags.Has(AT_EMPTY_PATH);
  const std::string name = absent ? "" : TRY(CopyPath(task, path));
  TRY(flags.AllowOnly(kStatFlags));
  return Resolve(task, task.Asker(), directory, name, flags);
}

}  // namespace

Result<> SysNewfstatat(Task& task, GuestFd directory, GuestString path, GuestPtr<struct stat> out,
                       AtFlags flags) {
  return CopyStatOut(task, TRY(ResolveForStat(task, directory, path, flags)), out);
}

Result<> SysStat(Task& task, GuestString path, GuestPtr<struct stat> out) {
  return SysNewfstatat(task, kWorkingDirectory, path, out, {});
}

Result<> SysLstat(Task& task, GuestString path, GuestPtr<struct stat> out) {
  return SysNewfstatat(task, kWorkingDirectory, path, out, {AT_SYMLINK_NOFOLLOW});
}

Result<> SysFstat(Task& task, GuestFd fd, GuestPtr<struct stat> out) {
  return CopyStatOut(task, TRY(TargetOf(task, fd)), out);
}

Result<> SysStatx(Task& task, GuestFd directory, GuestString path, AtFlags flags, Bits mask,
                  GuestPtr<struct statx> out) {
  if ((mask.value & STATX__RESERVED) != 0 ||
      (flags.value & AT_STATX_SYNC_TYPE) == AT_STATX_SYNC_TYPE) {
    return Errno{EINVAL};
  }
  const Target target = TRY(ResolveForStat(task, directory, path, flags));
  Publish(task, target);
  return task.memory().Write(out, ToStatx(TRY(StatusOf(*target))));
}

Result<> SysStatfs(Task& task, GuestString path, GuestPtr<struct statfs> out) {
  return CopyStatfsOut(task, TRY(Resolve(task, kWorkingDirectory, path)), out);
}

Result<> SysFstatfs(Task& task, GuestFd fd, GuestPtr<struct statfs> out) {
  return CopyStatfsOut(task, TRY(TargetOf(task, fd)), out);
}

Result<> SysFaccessat2(Task& task, GuestFd directory, GuestString path, int access, AtFlags flags) {
  if ((access & ~(R_OK | W_OK | X_OK)) != 0) return Errno{EINVAL};
  TRY(flags.AllowOnly(AT_EACCESS | AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH));
  const fs::Credentials who =
      flags.Has(AT_EACCESS) ? task.identity().ForFiles() : task.identity().ForAccess();
  const fs::Caller caller{.view = task.kernel().view(),
                          .credentials = who,
                          .chroot = task.context().root,
                          .onlooker = task.Asker().onlooker};
  const Target target = TRY(Resolve(task, caller, directory, TRY(CopyPath(task, path)), flags));
  TRY(fs::Access(caller, *target, access));
  if (access != F_OK || target->is_directory()) Publish(task, target, access);
  return Ok{};
}

Result<> SysFaccessat(Task& task, GuestFd directory, GuestString path, int access) {
  return SysFaccessat2(task, directory, path, access, {});
}

Result<> SysAccess(Task& task, GuestString path, int access) {
  return SysFaccessat(task, kWorkingDirectory, path, access);
}

Result<int64_t> SysReadlinkat(Task& task, GuestFd directory, GuestString path, GuestBuffer out,
                              int size) {
  if (size <= 0) return Errno{EINVAL};
  const std::string name = TRY(CopyPath(task, path));
  const Target link =
      TRY(Resolve(task, task.Asker(), directory, name, {AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH}));
  if (link->is_directory()) Publish(task, link);
  if (!link->is_symlink()) return Errno{name.empty() ? ENOENT : EINVAL};
  const std::string target = TRY(link->ReadLink()).substr(0, size);
  TRY(task.memory().WriteExact(out.address, std::as_bytes(std::span(target))));
  return static_cast<int64_t>(target.size());
}

Result<int64_t> SysReadlink(Task& task, GuestString path, GuestBuffer out, int size) {
  return SysReadlinkat(task, kWorkingDirectory, path, out, size);
}

}  // namespace picket::sentry
