// The calls that name a process, for a guest under Landlock, whose process ids are the host's. One
// that is not the guest's does not exist.
//
// A task can end, and a host's process take its number, between our look and the kernel's. Landlock
// then still refuses a signal.

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>

#include "sentry/calls/calls.h"
#include "sentry/kernel.h"
#include "sentry/proc/task_directory.h"

namespace picket::sentry {
namespace {

// A group lies in one session, and the guest's sessions are its own.
Result<> CheckGroup(Task& task, pid_t group) {
  const auto is_member = [group](pid_t process) { return getpgid(process) == group; };
  const auto pid_of = [](const auto& entry) { return platform::HostPid(entry.first); };
  if (group <= 0 || std::ranges::any_of(task.kernel().tasks(), is_member, pid_of)) return Ok{};
  // Zombies are members too, but no longer tasks.
  if (std::ranges::none_of(TRY(ListProcesses(task.kernel())), is_member)) return Errno{ESRCH};
  return Ok{};
}

// A process, or if negative, a group.
Result<> CheckProcessOrGroup(Task& task, pid_t id) {
  if (id == INT_MIN) return Errno{ESRCH};
  return id < 0 ? CheckGroup(task, -id) : CheckProcess(task, id);
}

// `which` is one of getpriority's.
Result<> CheckPriorityTarget(Task& task, int which, pid_t who) {
  if (which == PRIO_USER) return Errno{EPERM};  // The user has processes on the host.
  return which == PRIO_PGRP ? CheckGroup(task, who) : CheckProcess(task, who);
}

// As in a PID namespace: all processes but the first and the caller.
Outcome KillAll(const Task& task, int signal) {
  bool found = false;
  for (const auto& [tid, other] : task.kernel().tasks()) {
    if (tid != other->process().leader || tid == task.process().leader ||
        tid == task.kernel().init())
      continue;
    found |= kill(platform::HostPid(tid), signal) == 0;
  }
  if (!found) return Errno{ESRCH};
  return platform::Return{0};
}

}  // namespace

Result<> CheckProcess(Task& task, pid_t pid) {
  if (pid > 0 && !task.kernel().MayName(pid)) return Errno{ESRCH};
  return Ok{};
}

Outcome SysOnProcess(Task& task, pid_t pid, Bits, Bits) {
  TRY(CheckProcess(task, pid));
  return platform::Continue{};
}

Outcome SysKill(Task& task, pid_t pid, int signal) {
  if (pid != -1 && Tid{pid} != task.kernel().init()) {
    TRY(CheckProcessOrGroup(task, pid));
    return platform::Continue{};
  }
  if (signal < 0 || signal >= NSIG) return Errno{EINVAL};
  if (pid == -1) return KillAll(task, signal);
  return platform::Return{0};  // Spared, as process 1 is.
}

Outcome SysGetpriority(Task& task, int which, pid_t who) {
  TRY(CheckPriorityTarget(task, which, who));
  return platform::Continue{};
}

Outcome SysSetpriorityOfGuest(Task& task, int which, pid_t who, int priority) {
  TRY(CheckPriorityTarget(task, which, who));
  return SysSetpriority(task, which, who, priority);
}

Outcome SysIoprio(Task& task, int which, pid_t who, int) {
  // Its kinds are getpriority's, counted from 1. Not every release's <linux/ioprio.h> is valid C++.
  if (which < PRIO_PROCESS + 1 || which > PRIO_USER + 1) return Errno{EINVAL};
  return SysGetpriority(task, which - 1, who);
}

// Only negative clocks come here. They hold a task's number, or with these low bits a descriptor's.
Outcome SysReadCpuClock(Task& task, int clock, GuestBuffer) {
  constexpr int kOfDescriptor = 3;
  if ((clock & 7) != kOfDescriptor && !CheckProcess(task, ~(clock >> 3)).ok()) return Errno{EINVAL};
  return platform::Continue{};
}

Outcome SysFcntlOwner(Task& task, GuestFd fd, int command, Bits argument) {
  if (command == F_SETOWN) {
    TRY(CheckProcessOrGroup(task, static_cast<pid_t>(argument.value)));
  } else if (command == F_SETOWN_EX) {
    // The kernel reads it again, and any owner is harmless, since Landlock stops the signal.
    const f_owner_ex owner = TRY(task.memory().Read(GuestPtr<f_owner_ex>{argument.value}));
    TRY(owner.type == F_OWNER_PGRP ? CheckGroup(task, owner.pid) : CheckProcess(task, owner.pid));
  } else {
    return SysFcntlInTurn(task, fd, command, argument);
  }
  return platform::Continue{};
}

}  // namespace picket::sentry
