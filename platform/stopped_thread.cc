#include "platform/stopped_thread.h"

#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/message.h"
#include "platform/borrow.h"
#include "platform/loader/protocol.h"

namespace picket::platform {
namespace {

Result<int64_t> ValueOf(int64_t result) {
  if (IsError(result)) return Errno{static_cast<int>(-result)};
  return result;
}

// The calls of the loader's Receive(). The sentry would let each of them continue.
bool IsPartOfReceive(const Call& call) {
  switch (call.number) {
    case SYS_socketpair:
      return call.args[0] == AF_UNIX;
    case SYS_recvmsg:
      return (call.args[2] & MSG_OOB) == 0;
    case SYS_prlimit64:
      return call.args[0] == 0;  // Under Landlock, another number may be a host's process.
    case SYS_close:
    case SYS_dup3:
      return true;
    default:
      return false;
  }
}

// Whether it is one end of a socketpair, for good. A guest that could name any socket could have a
// connection sent into its own queue, where only the kernel's collector would find it.
bool IsEndOfPair(int socket) {
  int type = SOCK_DGRAM;
  socklen_t size = sizeof type;
  if (getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &size) != 0 || type == SOCK_DGRAM)
    return false;
  return std::ranges::all_of(std::array{getsockname, getpeername}, [socket](auto ask) {
    sockaddr name{};
    socklen_t length = sizeof name;
    return ask(socket, &name, &length) == 0 && length == sizeof name.sa_family;
  });
}

Result<> SendTo(const ThreadInfo& info, GuestFd socket, int fd) {
  const OwnedFd borrowed = TRY(TRY(Borrower::For(info.tid, info.process)).Borrow(socket));
  if (!IsEndOfPair(borrowed.get())) return Errno{EBADF};
  return SendMessage(borrowed.get(), "f", fd, MSG_DONTWAIT);
}

}  // namespace

Errno StoppedThread::Kill() {
  kill(HostPid(info_.tid), SIGKILL);
  lost_ = true;
  return Errno{ESRCH};
}

Result<> StoppedThread::Divert(const Registers& registers) {
  if (lost_) return Errno{ESRCH};
  const pid_t pid = HostPid(info_.tid);
  if (!saved_mask_) {
    uint64_t mask = 0;
    TRY(Succeeded(ptrace(PTRACE_GETSIGMASK, pid, sizeof mask, &mask)));
    saved_mask_ = mask;
    mask = ~uint64_t{0};
    TRY(Succeeded(ptrace(PTRACE_SETSIGMASK, pid, sizeof mask, &mask)));
  }
  return registers.Write(info_.tid);
}

Result<> StoppedThread::Restore(const Registers& registers) {
  if (lost_) return Errno{ESRCH};
  if (saved_mask_) {
    TRY(Succeeded(ptrace(PTRACE_SETSIGMASK, HostPid(info_.tid), sizeof(uint64_t), &*saved_mask_)));
    saved_mask_.reset();
  }
  if (std::exchange(owes_stop_, false)) tgkill(HostPid(info_.process), HostPid(info_.tid), SIGSTOP);
  return registers.Write(info_.tid);
}

Result<> StoppedThread::Leave(const Registers& registers) {
  if (std::exchange(at_entry_, false)) {
    Registers skipping = registers;
    skipping.Skip(0);
    TRY(Divert(skipping));
    TRY(Step(PTRACE_SYSCALL));
  }
  return Restore(registers);
}

Result<Stop> StoppedThread::Step(int request) {
  for (int signal = 0;;) {
    TRY(Succeeded(ptrace(static_cast<__ptrace_request>(request), HostPid(info_.tid), 0, signal)));
    const Result<Stop> stop = stops_->WaitFor(info_.tid);
    lost_ = !stop.ok();
    if (lost_ || stop->at_syscall() || stop->event() == PTRACE_EVENT_SECCOMP) return stop;
    // SIGSTOP cannot be blocked. Let it stop the group; this thread joins when we are done.
    const bool stopping = stop->event() == 0 && stop->signal() == SIGSTOP;
    if (!stopping && stop->event() != PTRACE_EVENT_STOP) return Kill();
    // A debugger must have its say first, so then it is raised again afterwards.
    const bool put_off = stopping && debugged_;
    owes_stop_ |= put_off;
    passed_group_stop_ |= !put_off && stop->signal() != SIGTRAP;
    signal = stopping && !put_off ? SIGSTOP : 0;
  }
}

Result<> StoppedThread::StepToEntry(const Call& call) {
  Registers registers = saved_;
  registers.Issue(info_.loader + loader::kSyscallOffset, call);
  TRY(Divert(registers));
  // The call that the thread was entering is skipped, but still has an exit.
  if (std::exchange(at_entry_, false)) TRY(Step(PTRACE_SYSCALL));
  TRY(Step(PTRACE_SYSCALL));
  if (TRY(Registers::Read(info_.tid)).call() != call) return Kill();
  return Ok{};
}

Result<> StoppedThread::Enter(const Call& call) {
  if (!at_entry_) TRY(StepToEntry(call));
  Registers registers = saved_;
  registers.SetCall(call);
  registers.SetResult(-ENOSYS);
  return Restore(registers);
}

Result<int64_t> StoppedThread::Run(const Call& call) {
  TRY(StepToEntry(call));
  while (!TRY(Step(PTRACE_SYSCALL)).at_syscall()) {
  }
  return ValueOf(TRY(Registers::Read(info_.tid)).result());
}

Result<int64_t> StoppedThread::Install(int fd, bool close_on_exec, std::optional<GuestFd> target) {
  Registers registers = saved_;
  registers.Invoke(info_.loader + loader::kReceiveOffset,
                   info_.loader + loader::kScratchOffset + loader::kSlotSize,
                   target ? Number(*target) : -1, close_on_exec ? 1 : 0);
  TRY(Divert(registers));
  Result<> sent = Ok{};
  // Far more stops than the loader's own code makes.
  for (int stops = 0; stops < 32; ++stops) {
    TRY(Step(PTRACE_CONT));
    at_entry_ = true;
    registers = TRY(Registers::Read(info_.tid));
    const Call call = registers.call();
    if (IsPartOfReceive(call)) continue;
    if (call.number != loader::kReportCall) break;
    if (call.args[0] == static_cast<uint64_t>(loader::Step::kDone)) {
      TRY(sent);
      return ValueOf(static_cast<int64_t>(call.args[1]));
    }
    sent = SendTo(info_, GuestFd{static_cast<int>(call.args[1])}, fd);
    registers.Skip(0);
    TRY(registers.Write(info_.tid));
  }
  return Kill();
}

}  // namespace picket::platform
