#pragma once

#include <deque>
#include <optional>

#include "base/result.h"
#include "platform/call.h"

namespace picket::platform {

// What waitpid said of a traced thread.
struct Stop {
  Tid tid{};
  int status = 0;

  bool ended() const;
  int event() const { return status >> 16; }  // PTRACE_EVENT_*, or 0.
  int signal() const;
  bool at_syscall() const;
};

// What PTRACE_GETEVENTMSG gives at the two stops of a system call.
inline constexpr uint64_t kEntryMessage = 1;
inline constexpr uint64_t kExitMessage = 2;
Result<uint64_t> MessageOfStop(Tid tid);

// Makes a thread trap before it next runs guest code, unless it comes to another stop first.
void Interrupt(Tid tid);

// The stops of all traced threads. For the tracer thread only.
class StopQueue {
 public:
  // The next stop, if there is one.
  std::optional<Stop> Poll();

  // Waits for one thread, keeping the others' stops for Poll. (Waiting for it alone could hang: a
  // killed leader is not reported until its threads are reaped.) ESRCH if the thread is dying, or
  // an exec has replaced it; that stop is kept too. It takes SIGCHLD, so Poll
  // until there is nothing left afterwards.
  Result<Stop> WaitFor(Tid tid);

 private:
  std::deque<Stop> kept_;
};

}  // namespace picket::platform
