#include "platform/wait_restarter.h"

#include <sys/syscall.h>

#include "base/event_loop.h"
#include "platform/borrow.h"
#include "platform/guest_memory.h"

namespace picket::platform {
namespace {

absl::Duration TimeoutAt(Tid tid, uint64_t address) {
  const Result<timespec> timeout = GuestMemory(tid).Read(GuestPtr<const timespec>{address});
  return timeout.ok() ? absl::DurationFromTimespec(*timeout) : absl::InfiniteDuration();
}

std::optional<absl::Duration> SocketTimeout(const ThreadInfo& thread, const Call& call,
                                            int option) {
  const absl::Duration timeout =
      absl::DurationFromTimeval(SocketOption<timeval>(thread, call.args[0], option));
  return timeout > absl::ZeroDuration() ? std::optional(timeout) : std::nullopt;
}

bool IsEpollWait(int number) {
  return number == SYS_epoll_wait || number == SYS_epoll_pwait || number == SYS_epoll_pwait2;
}

// Nothing if this is not such a call.
std::optional<absl::Duration> TimeoutOf(const ThreadInfo& thread, const Call& call) {
  const Tid tid = thread.tid;
  switch (call.number) {
    case SYS_epoll_wait:
    case SYS_epoll_pwait: {
      const auto milliseconds = static_cast<int>(call.args[3]);
      return milliseconds < 0 ? absl::InfiniteDuration() : absl::Milliseconds(milliseconds);
    }
    case SYS_epoll_pwait2:
      return TimeoutAt(tid, call.args[3]);
    case SYS_rt_sigtimedwait:
      return TimeoutAt(tid, call.args[2]);
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
      return SocketTimeout(thread, call, SO_RCVTIMEO);
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
      return SocketTimeout(thread, call, SO_SNDTIMEO);
    default:
      return std::nullopt;
  }
}

}  // namespace

bool WaitRestarter::Mend(const ThreadInfo& thread, Registers& registers) {
  if (registers.result() != -EINTR) return false;
  const Call call = registers.call();
  const std::optional<absl::Duration> timeout = TimeoutOf(thread, call);
  if (!timeout) return false;

  if (wait_ && wait_->call == call && MonotonicNow() >= wait_->deadline) {
    wait_.reset();
    registers.Skip(IsEpollWait(call.number) ? 0 : -EAGAIN);
    return true;
  }
  if (!wait_ && *timeout != absl::InfiniteDuration()) wait_ = {call, MonotonicNow() + *timeout};
  registers.SetResult(kRestartUnhandled);
  return true;
}

void WaitRestarter::OnSyscallStop(const Registers& registers) {
  // The result reads as ENOSYS on entry.
  const bool unfinished = registers.result() == -ENOSYS || registers.result() == -EINTR;
  if (wait_ && (registers.call() != wait_->call || !unfinished)) wait_.reset();
}

}  // namespace picket::platform
