// The ptrace side of both platforms.
//
// Each guest thread is running, or in one ptrace stop that this class will end. Nothing here waits
// for the guest, but for the few instructions of a StoppedThread's work.
//
// A trapped call runs exactly once, and fails with EINTR only where Linux's would:
//  - In a seccomp stop, signals stay pending.
//  - A notification that the sentry has received cannot be interrupted (see InstallFilter). One
//    that it has not received returns ERESTARTSYS, which becomes an unconditional restart here.
//  - A call that must wait is turned into a poll, so the kernel's own rules decide what a signal
//    does to it.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "base/event_loop.h"
#include "platform/exec_arguments.h"
#include "platform/platform.h"
#include "platform/stop_queue.h"
#include "platform/stopped_thread.h"
#include "platform/supervisor.h"
#include "platform/tether.h"
#include "platform/wait_restarter.h"

namespace picket::platform {

// For the thread that attached and runs the loop. The working directory must be a procfs.
// A guest can die between any two steps: failed
// ptrace requests are dropped, since its exit is then the next stop.
class Tracer {
 public:
  Tracer(EventLoop& loop, Supervisor& supervisor, Tether& tether, const Options& options, Tid init)
      : loop_(loop), supervisor_(supervisor), tether_(tether), options_(options), init_(init) {}

  Result<> Start();
  // `root` is in the stop of its first exec, and stays there until it is released.
  Result<> AddRoot(Tid root);
  void Release(Tid root);
  // Finishes a notified call at the caller's next stop. Answer the notification after this.
  void TakeOver(Tid tid, Outcome outcome);
  void Wake(Tid tid);

 private:
  // A call that the kernel is running in place of the thread's own, and whose exit we will see.
  struct InFlight {
    Registers saved;
    std::optional<Park> park;
    ExecArguments::Prepared exec;
    std::function<void(int64_t)> after;
    bool continues = false;  // The next part of a transfer: see short_transfer.h.
    bool untouched = false;  // The thread's own call, followed only to report its result.
  };

  struct Thread {
    bool was_tethered = false;  // Between its last two stops.
    ThreadInfo info;
    std::optional<Outcome> taken_over;
    std::optional<InFlight> in_flight;
    // A waiting call that a signal really interrupted.
    std::optional<Call> interrupted;
    WaitRestarter restarter;
    std::vector<std::function<void(StoppedThread&)>> errands;
    int holds = 0;             // How many Steers need it not to run.
    std::optional<Stop> held;  // The stop in which it is kept for them.
    bool steering = false;     // Stopped as the caller of a Steer.
    bool listening = false;    // In a group stop.
    bool in_vfork = false;
    bool exiting = false;

    // Whether it will stop again before it runs guest code or changes a descriptor.
    bool Quiet() const;
  };

  struct PendingSteer {
    StoppedThread caller;
    Steer steer;
  };

  // Stops, in tracer.cc.
  void Drain();
  void OnStop(const Stop& stop);
  void OnUnknownThread(const Stop& stop);
  void ReapUnclaimed(const std::vector<Tid>& suspects);
  Result<> OnEvent(Thread& thread, const Stop& stop);
  Result<> OnClone(Thread& parent, int event);
  Result<> OnExiting(Thread& thread);
  void Adopt(const Thread& parent, Tid tid, uint64_t flags);
  Result<> OnExec(Tid leader);
  Result<> OnTrap(Thread& thread, const Stop& stop);
  Result<> OnSignal(Thread& thread, int signal);
  void Forget(Tid tid);
  void Resume(Thread& thread, int signal = 0, bool trap_again = false);
  Result<> ResumeFromTrap(Thread& thread, const Stop& stop);

  // Calls, in tracer_calls.cc.
  Result<> OnSeccompStop(Thread& thread);
  Result<> OnSyscallStop(Thread& thread);
  Result<> Apply(Thread& thread, StoppedThread& stopped, Outcome outcome);
  Result<> Finish(Thread& thread, StoppedThread& stopped, Result<int64_t> result);
  Result<> Launch(Thread& thread, StoppedThread& stopped, const Call& call, InFlight flight);
  void BeginSteer(Thread& thread, const StoppedThread& stopped, Steer steer);
  bool RunReadySteer();

  Thread* Find(Tid tid);

  EventLoop& loop_;
  Supervisor& supervisor_;
  Tether& tether_;
  const Options& options_;
  const Tid init_;      // Process 1 of the guest's namespace.
  int init_fault_ = 0;  // The signal that it should have died of, if we killed it.
  OwnedFd child_signals_;
  StopQueue stops_;
  ExecArguments exec_arguments_;
  absl::node_hash_map<Tid, Thread> threads_;
  // New threads that stopped, or ended, before their parent reported them.
  absl::flat_hash_map<Tid, Stop> unclaimed_;
  bool reaping_unclaimed_ = false;
  std::list<PendingSteer> steers_;
};

}  // namespace picket::platform
