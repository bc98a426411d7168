// Keeps one epoll set from watching another, for the strict profile.
//
// The guest has to add a descriptor itself: the kernel files it under the caller's number for it,
// and ties a signalfd to the caller. So nothing may put an epoll descriptor at that number between
// our look and the kernel's. Only epoll_create and the kinds of dup can, since the profile lets
// none be passed. Where threads share a table, the tracer thread therefore sees each of those calls
// and each addition through to its end, one at a time. No other thread needs to be stopped.

#include <fcntl.h>
#include <sys/syscall.h>

#include "base/strings.h"
#include "platform/stopped_thread.h"
#include "sentry/calls/calls.h"
#include "sentry/kernel.h"

namespace picket::sentry {
namespace {

uint64_t InRegister(GuestFd fd) { return static_cast<uint64_t>(platform::Number(fd)); }

// Makes the call if `check` passes.
template <typename Check>
Outcome InTurn(const Task& task, const platform::Call& call, const Check& check) {
  if (task.file_table().users.size() == 1) {  // Only the caller could give it a second user.
    TRY(check());
    return platform::Continue{};
  }
  return platform::Steer{[call, check](platform::StoppedThread& thread) -> Outcome {
    TRY(check());
    return platform::Return{TRY(thread.Run(call))};
  }};
}

Outcome InTurn(const Task& task, const platform::Call& call) {
  return InTurn(task, call, []() -> Result<> { return Ok{}; });
}

}  // namespace

Result<bool> IsEpoll(const std::string& link) {
  const Result<std::string> name = ReadLinkAt(AT_FDCWD, link);
  if (name.Is(ENAMETOOLONG)) return false;  // A file deep in a tree.
  if (!name.ok()) return name.Is(ENOENT) ? Errno{EBADF} : name.error();
  return *name == "anon_inode:[eventpoll]";
}

// EPERM is Linux's word for a file that cannot be watched, which event loops expect.
Outcome SysEpollAdd(Task& task, GuestFd set, int operation, GuestFd fd, GuestBuffer event) {
  const platform::Call call{
      SYS_epoll_ctl,
      {InRegister(set), static_cast<uint64_t>(operation), InRegister(fd), event.address}};
  const std::string link = Cat(task.ProcPath(), "fd/", platform::Number(fd));
  return InTurn(task, call, [link, itself = set == fd]() -> Result<> {
    if (TRY(IsEpoll(link))) return Errno{itself ? EINVAL : EPERM};
    return Ok{};
  });
}

Outcome SysEpollCreate(Task& task, int size) {
  return InTurn(task, {SYS_epoll_create, {static_cast<uint64_t>(size)}});
}

Outcome SysEpollCreate1(Task& task, Bits flags) {
  return InTurn(task, {SYS_epoll_create1, {flags.value}});
}

Outcome SysDup(Task& task, GuestFd fd) { return InTurn(task, {SYS_dup, {InRegister(fd)}}); }

Outcome SysDup2(Task& task, GuestFd fd, GuestFd target) {
  return InTurn(task, {SYS_dup2, {InRegister(fd), InRegister(target)}});
}

Outcome SysDup3(Task& task, GuestFd fd, GuestFd target, Bits flags) {
  return InTurn(task, {SYS_dup3, {InRegister(fd), InRegister(target), flags.value}});
}

Outcome SysFcntlInTurn(Task& task, GuestFd fd, int command, Bits argument) {
  if (command != F_DUPFD && command != F_DUPFD_CLOEXEC)
    return SysFcntl(task, fd, command, argument);
  return InTurn(task,
                {SYS_fcntl, {InRegister(fd), static_cast<uint64_t>(command), argument.value}});
}

}  // namespace picket::sentry
