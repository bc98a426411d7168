// The guest's own ptrace. A thread has one tracer, and the sentry is every thread's, so it plays
// the kernel's part between a debugger and its tracees.
//
// A tracee's stop is a real stop that the tracer leaves it in, and that it would have ended at
// once. So for each such stop the tracer says here what happened, and how to go on; that may then
// be at once, or when the debugger asks. One real stop can be several for the debugger, or none.
//
// A debugger never meets a thread in a seccomp stop, nor in a call that the sentry has made it
// enter. Whatever it puts into the registers therefore still passes the filter.
//
// For the tracer thread only, but for StandingOf.
#pragma once

#include <csignal>
#include <functional>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "platform/abi.h"
#include "platform/call.h"
#include "platform/debug/standing.h"
#include "platform/debug/waits.h"
#include "platform/guest_memory.h"

namespace picket::platform {

// How a real stop is to end.
struct Release {
  int signal = 0;       // To deliver, from a signal stop.
  bool listen = false;  // From a trap: the thread stays in its group stop.
};

class Debuggers {
 public:
  using Then = std::function<void(Release)>;
  enum class Start : uint8_t { kTraceMe, kAttach, kSeize };

  struct Attachment {
    Start start = Start::kAttach;
    Tid debugger{};
    Tid debugger_process{};
    bool privileged = false;  // See Standing.
    Tid tid{};
    Tid process{};
    uid_t user = 0;  // The tracee's.
    uint64_t options = 0;
  };

  // `follow` must make each thread of a process pass through a stop.
  Debuggers(Waits& waits, std::function<void(Tid process)> follow)
      : waits_(waits), follow_(std::move(follow)) {}

  static Result<> CheckOptions(uint64_t options);
  // For the sentry, which has decided that the debugger may.
  Result<> Attach(const Attachment& attachment);
  // Any other request, as ptrace(2) has it. Its pointers are the debugger's.
  Result<int64_t> Request(Tid debugger, Tid tid, int request, uint64_t address, uint64_t data);
  // Nothing if it has no debugger. Thread-safe.
  std::optional<Standing> StandingOf(Tid tid) const;

  // The rest is for the tracer.
  bool Traces(Tid tid) const { return !tracees_.empty() && tracees_.contains(tid); }
  // How to let it run: PTRACE_CONT, PTRACE_SYSCALL or PTRACE_SINGLESTEP.
  int PaceOf(Tid tid) const;
  bool WantsTrap(Tid tid) const { return Traces(tid) && tracees_.at(tid).wants_trap; }

  // Stops of a thread that it Traces.
  void OnCallEntry(Tid tid, Then then);
  void OnCallExit(Tid tid, Then then);
  void OnSignal(Tid tid, int signal, Then then);
  // `signal` is SIGTRAP, or that of a group stop.
  void OnTrap(Tid tid, int signal, Then then);
  void OnEvent(Tid tid, int event, uint64_t message, Then then);
  void OnCloned(Tid tid, pid_t child, uint64_t flags, Then then);
  void OnExiting(Tid tid, Then then);

  // Of any thread.
  void OnClone(Tid parent, const ThreadInfo& child, uint64_t flags);
  void OnExec(Tid former, Tid leader);
  void ReleaseTracees(const ThreadInfo& debugger);
  void OnEnd(const ThreadInfo& thread, int wait_status);

 private:
  enum class Pace : uint8_t { kFree, kCalls, kSteps, kStepOverCall };

  // A stop as the debugger sees it.
  struct Halt {
    enum class Kind : uint8_t { kEntry, kExit, kStep, kSignal, kGroupStop, kEvent };

    Kind kind = Kind::kEvent;
    int code = 0;  // A signal, with any event in the byte above it.
    uint64_t message = 0;
    Then then;
    Release unattended;  // If the debugger goes without having seen it.
  };

  // An exec is one step to the debugger, so it hears nothing of the loader.
  struct Loading {
    pid_t former_number = 0;
    std::optional<Call> last_call;
  };

  struct Tracee : Attachment {
    pid_t number = 0;  // As the guest knows it.
    Pace pace = Pace::kFree;
    std::optional<Halt> halt;
    std::optional<Loading> loading;
    int call_number = -1;  // Of the last entry.
    // Its call is to restart. Unless it stops first, that was our doing, and is not shown.
    bool exit_owed = false;
    bool wants_trap = false;
    bool listening = false;
    bool defies_group_stop = false;  // The debugger has let it run in one.

    bool seized() const { return start == Start::kSeize; }
    bool Wants(int event) const { return (options >> event & 1) != 0; }
  };

  // In debuggers.cc.
  void Add(const Attachment& attachment);
  void Remove(Tid tid);
  void Stop(Tid tid, Halt halt);
  static Halt CallHalt(const Tracee& tracee, Halt::Kind kind, Then then);
  void EnterProgram(Tid tid, const Loading& loading, Then then);
  void Publish(const Tracee& tracee);
  static void Signal(const Tracee& tracee, int signal);

  // In requests.cc.
  Result<> Obey(Tracee& tracee, int request, uint64_t address, uint64_t data);
  Result<> Resume(Tracee& tracee, int request, uint64_t data);
  Result<> Listen(Tracee& tracee);
  Halt EndHalt(Tracee& tracee);
  static Result<siginfo_t> SignalInfo(const Tracee& tracee, const Halt& halt);
  static Result<int64_t> CallInfo(Tid tid, const Halt& halt, GuestMemory memory, uint64_t size,
                                  uint64_t out);

  Waits& waits_;
  std::function<void(Tid)> follow_;
  absl::node_hash_map<Tid, Tracee> tracees_;
  mutable absl::Mutex mu_;
  absl::flat_hash_map<Tid, Standing> standings_ ABSL_GUARDED_BY(mu_);
};

}  // namespace picket::platform
