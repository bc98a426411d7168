// open, and what it takes to put the result into the guest's hands.

#include "fs/open.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "base/strings.h"
#include "platform/abi.h"
#include "sentry/calls/calls.h"
#include "sentry/calls/paths.h"
#include "sentry/host_wait.h"
#include "sentry/kernel.h"
#include "sentry/lane/lane.h"
#include "sentry/terminals.h"

namespace picket::sentry {
namespace {

Outcome GiveFifo(Task& task, fs::OpenNode fifo, int flags) {
  const bool named = fifo.node->parent() != nullptr;  // Otherwise a pipe, which never waits.
  if (named) TRY(task.kernel().open_files().Note(fifo.fd.get(), fifo.node));
  auto reopen = [&host = task.kernel().view().host(), handle = std::move(fifo.fd),
                 flags]() -> Outcome {
    return platform::GiveFd{TRY(host.Reopen(handle.get(), fs::DescriptionFlags(flags))),
                            (flags & O_CLOEXEC) != 0};
  };
  if (!named || (flags & O_NONBLOCK) != 0 || (flags & O_ACCMODE) == O_RDWR) return reopen();
  TRY(CheckRoomForDescriptor(task));
  return WaitOnHost(task, Errno{ENFILE}, std::move(reopen));
}

Outcome Give(Task& task, fs::OpenNode opened, int flags) {
  OpenFiles& files = task.kernel().open_files();
  const bool close_on_exec = (flags & O_CLOEXEC) != 0;
  // Only a watcher can tell when a file or directory is closed, unless it is locked.
  const bool may_linger = !task.kernel().view().watches().active();
  if (!opened.fd.valid()) {
    const int kept = flags & (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_NONBLOCK | O_APPEND);
    auto [fd, file] = TRY(files.OpenStandIn(opened.node, kept));
    if (Publisher* lane = task.lane()) lane->OnHeld(*file);
    return platform::GiveFd{std::move(fd), close_on_exec, (flags & O_PATH) != 0, may_linger};
  }
  if (opened.node->type() == S_IFIFO) return GiveFifo(task, std::move(opened), flags);
  if (opened.node->type() == S_IFCHR) return GiveDevice(task, std::move(opened), flags);
  if (opened.node->parent()) {
    OpenFile& file = *TRY(files.Note(opened.fd.get(), opened.node));
    file.written = file.written || (flags & O_ACCMODE) != O_RDONLY;
    if (Publisher* lane = task.lane()) {
      lane->OnHeld(file);
      task.kernel().lane()->OfferLibrary(file, opened.fd.get());
    }
  }
  return platform::GiveFd{std::move(opened.fd), close_on_exec, false, may_linger};
}

Outcome OpenPath(Task& task, GuestFd directory, GuestString path, int flags, mode_t mode,
                 uint64_t resolve) {
  flags = TRY(fs::CheckOpenFlags(flags));
  const std::string name = TRY(CopyPath(task, path));
  if ((flags & (O_CREAT | O_TRUNC)) != 0) TRY(CheckRoomForDescriptor(task));
  fs::Caller caller = (flags & O_CREAT) != 0 || resolve != 0 ? task.caller() : task.Asker();
  caller.resolve = resolve;
  const bool in_root = (resolve & RESOLVE_IN_ROOT) != 0 && !name.empty();
  const fs::NodePtr start = TRY(StartOf(task, caller, directory, in_root ? "." : name));
  if ((resolve & (RESOLVE_BENEATH | RESOLVE_IN_ROOT)) != 0) caller.chroot = start;
  return Give(task, TRY(fs::Open(caller, start, name, flags, mode)), flags);
}

// Unlike openat, openat2 refuses what it does not know or would ignore.
Result<open_how> CopyOpenHow(const Task& task, GuestBuffer address, size_t size) {
  if (size < sizeof(open_how)) return Errno{EINVAL};
  if (size > platform::kPageSize) return Errno{E2BIG};
  const std::string newer =
      TRY(task.memory().ReadBytes(address.address + sizeof(open_how), size - sizeof(open_how)));
  if (newer.find_first_not_of('\0') != std::string::npos) return Errno{E2BIG};
  const open_how how = TRY(task.memory().Read(GuestPtr<open_how>{address.address}));

  constexpr uint64_t kForPaths = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
  constexpr uint64_t kKnown =
      O_ACCMODE | ((O_TMPFILE & ~O_DIRECTORY) * 2 - O_CREAT);  // Every bit up to that.
  constexpr uint64_t kScopes = RESOLVE_BENEATH | RESOLVE_IN_ROOT;
  const bool creates = (how.flags & (O_CREAT | (O_TMPFILE & ~O_DIRECTORY))) != 0;
  if ((how.flags & ~((how.flags & O_PATH) != 0 ? kForPaths : kKnown)) != 0 ||
      how.resolve >= 2 * RESOLVE_CACHED || (how.resolve & kScopes) == kScopes ||
      how.mode > (creates ? 07777 : 0)) {
    return Errno{EINVAL};
  }
  if ((how.resolve & RESOLVE_CACHED) != 0 && (creates || (how.flags & O_TRUNC) != 0))
    return Errno{EAGAIN};
  return how;
}

}  // namespace

// Linux finds a free number before it makes or truncates a file. We learn of a full table only when
// we hand the descriptor over, so look first. Nearly always the last number is free.
Result<> CheckRoomForDescriptor(const Task& task) {
  rlimit limit{};
  TRY(Succeeded(prlimit(platform::HostPid(task.tid()), RLIMIT_NOFILE, nullptr, &limit)));
  const auto count = static_cast<int>(limit.rlim_cur);
  if (count > 0 && !task.Describe(GuestFd{count - 1}).ok()) return Ok{};
  const auto allowed = [count](GuestFd fd) { return platform::Number(fd) < count; };
  if (std::ranges::count_if(TRY(task.ListDescriptors()), allowed) >= count) return Errno{EMFILE};
  return Ok{};
}

Outcome SysOpenat(Task& task, GuestFd directory, GuestString path, OpenFlags flags, Mode mode) {
  return OpenPath(task, directory, path, flags.value, mode.value, 0);
}

Outcome SysOpenat2(Task& task, GuestFd directory, GuestString path, GuestBuffer how, size_t size) {
  const open_how copy = TRY(CopyOpenHow(task, how, size));
  return OpenPath(task, directory, path, static_cast<int>(copy.flags), copy.mode, copy.resolve);
}

Outcome SysOpen(Task& task, GuestString path, OpenFlags flags, Mode mode) {
  return SysOpenat(task, kWorkingDirectory, path, flags, mode);
}

Outcome SysCreat(Task& task, GuestString path, Mode mode) {
  return SysOpen(task, path, {O_CREAT | O_WRONLY | O_TRUNC}, mode);
}

}  // namespace picket::sentry
