#pragma once

#include <optional>

#include "absl/time/time.h"
#include "platform/abi.h"
#include "platform/call.h"

namespace picket::platform {

// Hides a side effect of tracing from one thread.
//
// A traced thread is woken by signals that it ignores, and by the tracer. Most calls then restart
// by themselves, but a few (epoll_wait, sigtimedwait, I/O on a socket with a timeout) return an
// EINTR that Linux would not give. This restarts them, unless a handler runs. The time already
// waited is unknown, so the timeout starts again; the first restart sets a deadline, so that
// repeated signals cannot put it off for ever.
class WaitRestarter {
 public:
  // At a signal stop or an interrupt stop. Returns whether it changed the registers.
  bool Mend(const ThreadInfo& thread, Registers& registers);

  // While this holds, resume the thread with PTRACE_SYSCALL and report its stops.
  bool following() const { return wait_.has_value(); }
  void OnSyscallStop(const Registers& registers);

 private:
  struct Wait {
    Call call;
    absl::Time deadline;
  };

  std::optional<Wait> wait_;
};

}  // namespace picket::platform
