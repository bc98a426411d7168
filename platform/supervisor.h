#pragma once

#include <sys/user.h>

#include <csignal>
#include <cstdint>
#include <vector>

#include "platform/call.h"

namespace picket::platform {

// A process that a signal is about to end, with all its threads held.
struct Crash {
  struct Thread {
    Tid tid{};
    user_regs_struct registers{};
    user_fpregs_struct floating_point{};
  };

  int signal = 0;
  siginfo_t info{};
  std::vector<Thread> threads;  // The one that takes the signal is first.
};

// What the platform asks of the sentry. OnCall and OnResult come from any thread, the rest from the
// tracer thread. A thread is announced before its first call, but may end during one.
class Supervisor {
 public:
  virtual ~Supervisor() = default;

  // Called exactly once for each trapped call, however it arrived and whatever signals do.
  virtual Outcome OnCall(Tid tid, const Call& call) = 0;
  // What the call returned, if Options::report_results is set.
  virtual void OnResult(Tid tid, int64_t result) = 0;

  virtual void OnClone(Tid parent, Tid child, uint64_t flags) = 0;
  // `former` ran execve, and now has its leader's number.
  virtual void OnExec(Tid former, Tid leader) = 0;
  virtual void OnExit(Tid tid, int wait_status) = 0;
  // `signal` is 0 when the thread goes on again.
  virtual void OnGroupStop(Tid tid, int signal) = 0;
  // Its limit allows a core file. Returns whether one was written.
  virtual bool OnCrash(const Crash& crash) = 0;
};

}  // namespace picket::platform
