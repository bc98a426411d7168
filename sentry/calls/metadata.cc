// Changing a file's mode, owner, times and size.

#include <fcntl.h>
#include <sys/resource.h>

#include <csignal>

#include "fs/operations.h"
#include "sentry/calls/calls.h"
#include "sentry/calls/paths.h"

namespace picket::sentry {
namespace {

using Times = std::array<timespec, 2>;

constexpr int kPathFlags = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;
constexpr Times kBothNow = {{{0, UTIME_NOW}, {0, UTIME_NOW}}};

Result<> Chown(Task& task, const Target& target, int uid, int gid) {
  const auto id = [](int raw) { return raw == -1 ? NewId() : NewId(raw); };
  return fs::ChangeOwner(task.caller(), *target, id(uid), id(gid));
}

Result<> SetTimes(Task& task, GuestFd directory, GuestString path, const Times& times,
                  AtFlags flags) {
  const bool by_descriptor = path.address == 0 && directory != kWorkingDirectory;
  TRY(flags.AllowOnly(by_descriptor ? 0 : kPathFlags));
  const Target target =
      TRY(by_descriptor ? OpenTargetOf(task, directory) : Resolve(task, directory, path, flags));
  for (const timespec& time : times) {
    const bool special = time.tv_nsec == UTIME_NOW || time.tv_nsec == UTIME_OMIT;
    if (!special && (time.tv_nsec < 0 || time.tv_nsec >= 1'000'000'000)) return Errno{EINVAL};
  }
  return fs::ChangeTimes(task.caller(), *target, times[0], times[1]);
}

// The host would apply the sentry's limit, not the guest's.
Result<> CheckFileSizeLimit(Task& task, fs::Node& node, uint64_t size) {
  const pid_t pid = platform::HostPid(task.tid());
  rlimit limit{};
  TRY(Succeeded(prlimit(pid, RLIMIT_FSIZE, nullptr, &limit)));
  if (!node.is_regular() || size <= limit.rlim_cur || size <= TRY(node.Stat()).size) return Ok{};
  tgkill(platform::HostPid(task.process().leader), pid, SIGXFSZ);
  return Errno{EFBIG};
}

}  // namespace

Result<> SysFchmodat2(Task& task, GuestFd directory, GuestString path, Mode mode, AtFlags flags) {
  TRY(flags.AllowOnly(kPathFlags));
  return fs::ChangeMode(task.caller(), *TRY(Resolve(task, directory, path, flags)), mode.value);
}

Result<> SysFchmodat(Task& task, GuestFd directory, GuestString path, Mode mode) {
  return SysFchmodat2(task, directory, path, mode, {});
}

Result<> SysChmod(Task& task, GuestString path, Mode mode) {
  return SysFchmodat(task, kWorkingDirectory, path, mode);
}

Result<> SysFchmod(Task& task, GuestFd fd, Mode mode) {
  return fs::ChangeMode(task.caller(), *TRY(OpenTargetOf(task, fd)), mode.value);
}

Result<> SysFchownat(Task& task, GuestFd directory, GuestString path, int uid, int gid,
                     AtFlags flags) {
  TRY(flags.AllowOnly(kPathFlags));
  return Chown(task, TRY(Resolve(task, directory, path, flags)), uid, gid);
}

Result<> SysChown(Task& task, GuestString path, int uid, int gid) {
  return SysFchownat(task, kWorkingDirectory, path, uid, gid, {});
}

Result<> SysLchown(Task& task, GuestString path, int uid, int gid) {
  return SysFchownat(task, kWorkingDirectory, path, uid, gid, {AT_SYMLINK_NOFOLLOW});
}

Result<> SysFchown(Task& task, GuestFd fd, int uid, int gid) {
  return Chown(task, TRY(OpenTargetOf(task, fd)), uid, gid);
}

Result<> SysUtimensat(Task& task, GuestFd directory, GuestString path, TwoTimespecs times,
                      AtFlags flags) {
  const Times wanted = times.null() ? kBothNow : TRY(task.memory().Read(times));
  // Linux does not even look at the path.
  if (wanted[0].tv_nsec == UTIME_OMIT && wanted[1].tv_nsec == UTIME_OMIT) return Ok{};
  return SetTimes(task, directory, path, wanted, flags);
}

Result<> SysFutimesat(Task& task, GuestFd directory, GuestString path, TwoTimevals times) {
  Times wanted = kBothNow;
  if (!times.null()) {
    const std::array<timeval, 2> given = TRY(task.memory().Read(times));
    for (size_t i = 0; i < given.size(); ++i) {
      if (given[i].tv_usec < 0 || given[i].tv_usec >= 1'000'000) return Errno{EINVAL};
      wanted[i] = {given[i].tv_sec, given[i].tv_usec * 1000};
    }
  }
  return SetTimes(task, directory, path, wanted, {});
}

Result<> SysUtimes(Task& task, GuestString path, TwoTimevals times) {
  return SysFutimesat(task, kWorkingDirectory, path, times);
}

Result<> SysUtime(Task& task, GuestString path, GuestPtr<const utimbuf> times) {
  if (times.null()) return SetTimes(task, kWorkingDirectory, path, kBothNow, {});
  const utimbuf given = TRY(task.memory().Read(times));
  return SetTimes(task, kWorkingDirectory, path, {{{given.actime, 0}, {given.modtime, 0}}}, {});
}

Result<> SysTruncate(Task& task, GuestString path, int64_t size) {
  if (size < 0) return Errno{EINVAL};
  const Target target = TRY(Resolve(task, kWorkingDirectory, path));
  TRY(CheckFileSizeLimit(task, *target, size));
  return fs::Truncate(task.caller(), target.node, size);
}

}  // namespace picket::sentry
