// open, and what it takes to put the result into the guest's hands.

#include "fs/open.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "base/strings.h"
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
  const int checked = TRY(fs::CheckOpenFlags(flags.value));
  const std::string name = TRY(CopyPath(task, path));
  if ((checked & (O_CREAT | O_TRUNC)) != 0) TRY(CheckRoomForDescriptor(task));
  const fs::Caller caller = (checked & O_CREAT) != 0 ? task.caller() : task.Asker();
  const fs::NodePtr start = TRY(StartOf(task, caller, directory, name));
  const mode_t permissions = mode.value & ~task.context().umask;
  return Give(task, TRY(fs::Open(caller, start, name, checked, permissions)), checked);
}

Outcome SysOpen(Task& task, GuestString path, OpenFlags flags, Mode mode) {
  return SysOpenat(task, kWorkingDirectory, path, flags, mode);
}

Outcome SysCreat(Task& task, GuestString path, Mode mode) {
  return SysOpen(task, path, {O_CREAT | O_WRONLY | O_TRUNC}, mode);
}

}  // namespace picket::sentry
