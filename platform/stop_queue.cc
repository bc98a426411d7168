#include "platform/stop_queue.h"

#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/event_loop.h"
#include "platform/thread_facts.h"

namespace picket::platform {
namespace {

// The code that a thread is sent through is the guest's to overwrite, and nothing else is done
// meanwhile.
constexpr absl::Duration kStopPatience = absl::Seconds(10);

// False if none comes soon.
bool AwaitChildSignal() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  const timespec soon{.tv_nsec = 10'000'000};
  return sigtimedwait(&signals, nullptr, &soon) > 0;
}

}  // namespace

bool Stop::ended() const { return !WIFSTOPPED(status); }
int Stop::signal() const { return WSTOPSIG(status); }
bool Stop::at_syscall() const { return signal() == (SIGTRAP | 0x80); }

Result<uint64_t> MessageOfStop(Tid tid) {
  uint64_t message = 0;
  TRY(Succeeded(ptrace(PTRACE_GETEVENTMSG, HostPid(tid), nullptr, &message)));
  return message;
}

void Interrupt(Tid tid) { ptrace(PTRACE_INTERRUPT, HostPid(tid), nullptr, 0); }

std::optional<Stop> StopQueue::Poll() {
  if (!kept_.empty()) {
    const Stop stop = kept_.front();
    kept_.pop_front();
    return stop;
  }
  int status = 0;
  const pid_t pid = waitpid(-1, &status, __WALL | WNOHANG);
  if (pid <= 0) return std::nullopt;
  return Stop{Tid{pid}, status};
}

Result<Stop> StopQueue::WaitFor(Tid tid) {
  // The caller had it stopped, so only its death can have been seen since.
  if (std::ranges::find(kept_, tid, &Stop::tid) != kept_.end()) return Errno{ESRCH};
  for (absl::Duration patience = kStopPatience; patience > absl::ZeroDuration();) {
    Stop stop;
    stop.tid = Tid{TRY(Checked(waitpid(-1, &stop.status, __WALL | WNOHANG)))};
    if (stop.tid == Tid{}) {
      // A resumption can land on the exit stop of a leader that was killed just then. Nothing more
      // is heard of that one until we have dealt with its threads.
      const absl::Time began = MonotonicNow();
      if (!AwaitChildSignal() && IsZombie(tid)) return Errno{ESRCH};
      // Capped, so that time in a frozen cgroup does not count.
      patience -= std::min(MonotonicNow() - began, absl::Milliseconds(10));
      continue;
    }
    const bool gone =
        stop.ended() || stop.event() == PTRACE_EVENT_EXIT || stop.event() == PTRACE_EVENT_EXEC;
    if (stop.tid == tid && !gone) return stop;
    kept_.push_back(stop);
    if (stop.tid == tid) return Errno{ESRCH};
  }
  kill(HostPid(tid), SIGKILL);
  return Errno{ESRCH};
}

}  // namespace picket::platform
