#include "platform/wait_restarter.h"

#include <sys/syscall.h>

#include "base/event_loop.h"
#include "platform/guest_memory.h"

namespace picket::platform {
namespace {

absl::Duration TimeoutAt(Tid tid, uint64_t address) {
  const Result<timespec> timeout = GuestMemory(tid).Read(GuestPtr<const timespec>{address});
  return timeout.ok() ? absl::DurationFromTimespec(*timeout) : absl::InfiniteDuration();
}

// Nothing if this is not such a call.
std::optional<absl::Duration> TimeoutOf(Tid tid, const Call& call) {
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
    default:
      return std::nullopt;
  }
}

}  // namespace

bool WaitRestarter::Mend(Tid tid, Registers& registers) {
  if (registers.result() != -EINTR) return false;
  const Call call = registers.call();
  const std::optional<absl::Duration> timeout = TimeoutOf(tid, call);
  if (!timeout) return false;

  if (wait_ && wait_->call == call && MonotonicNow() >= wait_->deadline) {
    wait_.reset();
    registers.Skip(call.number == SYS_rt_sigtimedwait ? -EAGAIN : 0);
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
