// wait4 and waitid, for a process that must hear of what the kernel will not tell it: the stops and
// ends of the threads that it traces, and that a child has dumped core.
//
// Those calls are direct, so the tracer follows such a process from call to call to catch them. No
// other process pays for it. For the tracer thread only.
#pragma once

#include <csignal>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "platform/call.h"

namespace picket::platform {

class Waits {
 public:
  // Ends that no debugger has waited for. Past this, a debugger does not hear of another.
  static constexpr size_t kMaxUnheardEnds = 16384;

  // Whether the process's waits are answered here.
  bool Serves(Tid process) const { return !waiters_.empty() && waiters_.contains(process); }
  bool Takes(Tid process, const Call& call) const;
  Outcome Answer(const ThreadInfo& thread, const Call& call);

  // The thread `debugger` of `process` traces `thread` from now on.
  void Add(Tid process, Tid debugger, const ThreadInfo& thread, uid_t user);
  // It has stopped. `code` is what its status has above the low byte.
  void Stopped(Tid tid, int code);
  // It goes on. Returns whether its stop had been waited for.
  bool Resumed(Tid tid);
  void Exiting(Tid tid, bool is_leader);
  void Ended(Tid tid, int wait_status);
  void Remove(Tid tid);
  // `former` has taken its leader's place by an exec, as a tracee or as a debugger.
  void Renumber(Tid former, Tid leader);
  // The ends that this thread has not waited for go with it.
  void OnDebuggerEnd(Tid process, Tid debugger);

  void DumpedCore(Tid parent, Tid child);
  // Any thread has ended, stopped or been continued, which the kernel tells its parent.
  void OnChange(Tid tid);
  // For a thread that is stopped with a SIGCHLD: makes that say what the kernel's own would have.
  Result<> MendSignal(const ThreadInfo& thread);

 private:
  class Alarm;
  struct Request;

  struct Ward {
    Tid tid{};
    Tid debugger{};
    pid_t number = 0;  // As the guest knows it.
    uid_t user = 0;
    std::optional<int> status;  // Not yet waited for.
    bool is_child = false;      // The kernel itself will report its end.
    std::optional<pid_t> group_at_end;
    bool ended = false;
  };

  struct Waiter {
    std::list<Ward> wards;
    absl::flat_hash_map<pid_t, Tid> dumped;  // Children, by the guest's number.
    std::optional<siginfo_t> signal;         // The SIGCHLD that we last sent it.
  };

  struct Place {
    Tid process;
    std::list<Ward>::iterator ward;
  };

  Outcome Try(const ThreadInfo& thread, StoppedThread& caller, const Call& call, bool woken);
  Result<int64_t> Report(Tid process, std::list<Ward>::iterator ward, Tid caller,
                         const Request& request);
  Result<int64_t> AskKernel(Tid process, StoppedThread& caller, const Request& request);
  void Announce(Tid process, const Ward& ward);
  void RingAll();
  void Tidy(Tid process);

  absl::node_hash_map<Tid, Waiter> waiters_;  // By process.
  absl::flat_hash_map<Tid, Place> places_;    // Of the wards that live.
  size_t unheard_ends_ = 0;
  std::vector<std::weak_ptr<Alarm>> alarms_;
};

}  // namespace picket::platform
