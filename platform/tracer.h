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

#include <algorithm>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "base/event_loop.h"
#include "platform/debug/debuggers.h"
#include "platform/debug/waits.h"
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
      : loop_(loop),
        supervisor_(supervisor),
        tether_(tether),
        options_(options),
        init_(init),
        debuggers_(waits_,
                   [this](Tid process) { std::ranges::for_each(ThreadsOf(process), Interrupt); }) {}

  Result<> Start();
  // `root` is in the stop of its first exec, and stays there until it is released.
  Result<> AddRoot(Tid root);
  void ReleaseRoot(Tid root);
  // Finishes a notified call at the caller's next stop. Answer the notification after this.
  void TakeOver(Tid tid, Outcome outcome);
  void Wake(Tid tid);
  bool Pause(Tid tid);
  void UnpauseAll();
  Debuggers& debuggers() { return debuggers_; }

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
    bool paused = false;       // One of its holds is for this.
    bool steering = false;     // Stopped as the caller of a Steer.
    bool listening = false;    // In a group stop.
    bool in_vfork = false;
    pid_t vfork_child = 0;  // As the guest knows it, if there is a debugger to tell.
    bool exiting = false;
    bool crashed = false;  // Its process has had its core file.
    bool offered = false;  // In a stop that its debugger has not ended, or whose end is postponed.
    // The end of that stop, if it came while the thread was held.
    std::function<void()> postponed;
    std::optional<Call> diverted;  // A wait on its way to a seccomp stop: see EnterCall.

    // Whether it will stop again before it runs guest code or changes a descriptor.
    bool Quiet() const;
  };

  struct PendingSteer {
    StoppedThread caller;
    Steer steer;
    int fatal_signal = 0;  // The caller is in this one's stop, and in no call.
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
  Result<> LeaveTrap(Thread& thread, bool listen);
  void Forget(Tid tid);
  void DropHold(Thread& thread);
  void Resume(Thread& thread, int signal = 0, bool trap_again = false);
  Result<> ResumeFromTrap(Thread& thread, const Stop& stop);

  StoppedThread Stopped(const Thread& thread, const Registers& registers, bool at_entry);
  std::vector<Tid> ThreadsOf(Tid process) const;

  // Lets the thread's debugger, if it has one, see its stop by way of `tell`. Then `go_on` ends it.
  template <typename Tell, typename GoOn>
  void Offer(Thread& thread, Release unattended, Tell tell, GoOn go_on) {
    if (!debuggers_.Traces(thread.info.tid)) return go_on(thread, unattended);
    thread.offered = true;
    tell([this, tid = thread.info.tid, go_on](Release release) {
      Thread& released = threads_.at(tid);
      released.postponed = [&released, go_on, release] { go_on(released, release); };
      if (released.holds == 0 || released.exiting) RunPostponed(released);
    });
  }
  static void RunPostponed(Thread& thread);

  // Signals, in tracer_signals.cc.
  Result<> OnSignal(Thread& thread, int signal);
  Result<> Deliver(Thread& thread, const Registers& registers, int signal);
  void DumpCore(Thread& thread, const Registers& registers, int signal);
  Crash DescribeCrash(const Thread& thread, int signal);

  // Calls, in tracer_calls.cc.
  Result<> OnSeccompStop(Thread& thread);
  Result<> OnSyscallStop(Thread& thread);
  Result<> EnterCall(Thread& thread);
  void LeaveCall(Thread& thread, bool trap_again = false);
  Result<> Apply(Thread& thread, StoppedThread& stopped, Outcome outcome);
  Result<> Finish(Thread& thread, StoppedThread& stopped, Result<int64_t> result);
  Result<> Launch(Thread& thread, StoppedThread& stopped, const Call& call, InFlight flight);
  void BeginSteer(Thread& thread, const StoppedThread& stopped, Steer steer, int fatal_signal = 0);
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
  Waits waits_;
  Debuggers debuggers_;
};

}  // namespace picket::platform
