// Scheduling and resource limits. They are the host's, to which all guest tasks are one user, so
// the calls that name another task come here to be judged by the guest's own users. They then
// continue: whatever they do is to a task of the guest's, and within what it could do to itself.

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "platform/tether.h"
#include "sentry/calls/calls.h"
#include "sentry/kernel.h"

namespace picket::sentry {
namespace {

// Null if there is none. The caller's own tether was cut at its stop, but another thread runs on.
const Task* AffinitySubject(Task& task, pid_t pid) {
  const Task* subject = pid == 0 ? &task : task.kernel().FindByGuestTid(pid);
  if (subject != nullptr && subject != &task)
    task.kernel().platform().tether().Spare(subject->tid());
  return subject;
}

// The kernel has the answer for a task that does not exist.
Outcome Reschedule(const Task& task, const Task* subject) {
  const uint32_t user = task.identity().users().effective;
  if (subject != nullptr && user != subject->identity().users().real &&
      user != subject->identity().users().effective && !task.identity().Has(CAP_SYS_NICE)) {
    return Errno{EPERM};
  }
  return platform::Continue{};
}

}  // namespace

// Programs size their pools by the count of its bits.
Outcome SysSchedGetaffinity(Task& task, pid_t pid, uint32_t size, GuestPtr<char> out) {
  TRY(CheckProcess(task, pid));
  const std::optional<size_t> count = task.kernel().config().facts.limits().CpuCount();
  const Task* subject = AffinitySubject(task, pid);
  if (!count || subject == nullptr || size % sizeof(uint64_t) != 0) return platform::Continue{};
  std::array<uint64_t, 128> mask{};  // Room for the most CPUs that a kernel can have.
  const long filled = TRY(Checked(syscall(SYS_sched_getaffinity, platform::HostPid(subject->tid()),
                                          std::min<size_t>(size, sizeof mask), mask.data())));
  size_t seen = 0;
  for (uint64_t& word : mask) {
    for (uint64_t rest = word; rest != 0; rest &= rest - 1) {
      if (++seen > *count) word &= ~rest;
    }
  }
  TRY(task.memory().WriteExact(out.address, std::as_bytes(std::span(mask)).first(filled)));
  return platform::Return{filled};
}

Outcome SysSchedSetaffinity(Task& task, pid_t pid, uint32_t, GuestPtr<char>) {
  TRY(CheckProcess(task, pid));
  return Reschedule(task, AffinitySubject(task, pid));
}

Outcome SysSchedSet(Task& task, pid_t pid, Bits, Bits) {
  TRY(CheckProcess(task, pid));
  return Reschedule(task, task.kernel().FindByGuestTid(pid));
}

Outcome SysSetpriority(Task& task, int which, pid_t who, int) {
  return Reschedule(task, which == PRIO_PROCESS ? task.kernel().FindByGuestTid(who) : nullptr);
}

Outcome SysPrlimit(Task& task, pid_t pid, int, GuestBuffer, GuestBuffer) {
  TRY(CheckProcess(task, pid));
  const Task* subject = task.kernel().FindByGuestTid(pid);
  if (subject != nullptr && subject != &task && !task.identity().IsWholly(subject->identity()) &&
      !task.identity().Has(CAP_SYS_RESOURCE)) {
    return Errno{EPERM};
  }
  return platform::Continue{};
}

}  // namespace picket::sentry
