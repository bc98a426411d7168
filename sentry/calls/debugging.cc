// Looking into another task: ptrace (see platform/debug/debuggers.h), its memory and its
// descriptors.

#include <linux/capability.h>
#include <linux/kcmp.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "platform/debug/debuggers.h"
#include "platform/thread_facts.h"
#include "sentry/calls/calls.h"
#include "sentry/kernel.h"
#include "sentry/lane/lane.h"

namespace picket::sentry {
namespace {

using platform::Debuggers;

Result<Task*> Inspected(Task& task, pid_t pid, Errno denied) {
  Task* subject = task.kernel().FindByGuestTid(pid);
  if (subject == nullptr) return Errno{ESRCH};
  if (!task.MayInspect(*subject)) return denied;
  return subject;
}

// The requests run outside the kernel's lock, since they make other threads go on.
Outcome BeginTracing(Task& debugger, Task& tracee, Debuggers::Start start, uint64_t options) {
  Kernel& kernel = debugger.kernel();
  // The debugger is to see every call.
  tracee.space()->debugged = true;
  if (FastLane* lane = kernel.lane()) lane->Update(*tracee.space());
  const Debuggers::Attachment attachment{.start = start,
                                         .debugger = debugger.tid(),
                                         .debugger_process = debugger.process().leader,
                                         .privileged = debugger.identity().Has(CAP_SYS_PTRACE),
                                         .tid = tracee.tid(),
                                         .process = tracee.process().leader,
                                         .user = tracee.identity().users().real,
                                         .options = options};
  return platform::Steer{[&kernel, attachment](platform::StoppedThread&) -> Outcome {
    TRY(kernel.platform().debuggers()->Attach(attachment));
    return platform::Return{0};
  }};
}

Outcome TraceMe(Task& task) {
  const Tid parent = platform::ParentOf(task.tid());
  Task* debugger = task.kernel().Find(task.process().forked_by);
  if (debugger == nullptr || debugger->process().leader != parent)
    debugger = task.kernel().Find(parent);
  // The first process has no parent that could take it on: picket-init, or none inside.
  if (debugger == nullptr || !debugger->process().program) return Errno{EPERM};
  return BeginTracing(*debugger, task, Debuggers::Start::kTraceMe, 0);
}

// A list of buffers in a task's memory, used up from the front.
class Buffers {
 public:
  static Result<Buffers> Copy(const Task& task, GuestBuffer list, uint64_t count) {
    if (count > IOV_MAX) return Errno{EINVAL};
    Buffers buffers;
    buffers.pieces_.resize(count);
    TRY(task.memory().ReadExact(list.address, std::as_writable_bytes(std::span(buffers.pieces_))));
    if (std::ranges::any_of(buffers.pieces_, [](Piece piece) { return piece.size > SSIZE_MAX; }))
      return Errno{EINVAL};
    std::erase_if(buffers.pieces_, [](Piece piece) { return piece.size == 0; });
    std::ranges::reverse(buffers.pieces_);
    return buffers;
  }

  bool empty() const { return pieces_.empty(); }
  uint64_t address() const { return pieces_.back().address; }
  uint64_t size() const { return pieces_.back().size; }
  void Advance(uint64_t bytes) {
    pieces_.back() = {address() + bytes, size() - bytes};
    if (pieces_.back().size == 0) pieces_.pop_back();
  }

 private:
  struct Piece {
    uint64_t address;
    uint64_t size;
  };

  std::vector<Piece> pieces_;
};

// Stops at the first bad address, which is an error only if nothing came before it.
Result<int64_t> Transfer(platform::GuestMemory from, Buffers source, platform::GuestMemory to,
                         Buffers target) {
  constexpr int64_t kMost = INT_MAX & ~(platform::kPageSize - 1);  // As on Linux.
  std::vector<std::byte> chunk(size_t{64} << 10);
  int64_t total = 0;
  while (!source.empty() && !target.empty() && total < kMost) {
    const size_t wanted =
        std::min({source.size(), target.size(), chunk.size(), static_cast<size_t>(kMost - total)});
    const size_t read = from.ReadSome(source.address(), std::span(chunk).first(wanted));
    const size_t written = to.WriteSome(target.address(), std::span(chunk).first(read));
    total += static_cast<int64_t>(written);
    if (written < wanted) return total > 0 ? Result<int64_t>(total) : Errno{EFAULT};
    source.Advance(written);
    target.Advance(written);
  }
  return total;
}

}  // namespace

Outcome SysPtrace(Task& task, int64_t request, pid_t pid, Bits address, Bits data) {
  if (request == PTRACE_TRACEME) return TraceMe(task);
  Task* tracee = task.kernel().FindByGuestTid(pid);
  if (tracee == nullptr) return Errno{ESRCH};
  if (request == PTRACE_ATTACH || request == PTRACE_SEIZE) {
    const bool seize = request == PTRACE_SEIZE;
    if (seize) {
      const Result<> options = Debuggers::CheckOptions(data.value);
      if (address.value != 0 || options.Is(EINVAL)) return Errno{EIO};
      TRY(options);
    }
    if (&tracee->process() == &task.process() || !task.MayInspect(*tracee)) return Errno{EPERM};
    return BeginTracing(task, *tracee, seize ? Debuggers::Start::kSeize : Debuggers::Start::kAttach,
                        seize ? data.value : 0);
  }
  return platform::Steer{[&kernel = task.kernel(), debugger = task.tid(), tid = tracee->tid(),
                          request, address, data](platform::StoppedThread&) -> Outcome {
    const int known = std::in_range<int>(request) ? static_cast<int>(request) : -1;
    return platform::Return{TRY(
        kernel.platform().debuggers()->Request(debugger, tid, known, address.value, data.value))};
  }};
}

template <bool kWrites>
Result<int64_t> SysProcessVm(Task& task, pid_t pid, GuestBuffer local, uint64_t local_count,
                             GuestBuffer remote, uint64_t remote_count, Bits flags) {
  if (flags.value != 0) return Errno{EINVAL};
  Buffers ours = TRY(Buffers::Copy(task, local, local_count));
  if (ours.empty()) return int64_t{0};
  Buffers theirs = TRY(Buffers::Copy(task, remote, remote_count));
  if (theirs.empty()) return int64_t{0};
  const platform::GuestMemory here = task.memory();
  const platform::GuestMemory there = TRY(Inspected(task, pid, Errno{EPERM}))->memory();
  // With the lock held: only a listed task's number is sure not to be that of a thread of ours.
  return kWrites ? Transfer(here, std::move(ours), there, std::move(theirs))
                 : Transfer(there, std::move(theirs), here, std::move(ours));
}

template Result<int64_t> SysProcessVm<false>(Task&, pid_t, GuestBuffer, uint64_t, GuestBuffer,
                                             uint64_t, Bits);
template Result<int64_t> SysProcessVm<true>(Task&, pid_t, GuestBuffer, uint64_t, GuestBuffer,
                                            uint64_t, Bits);

Outcome SysPidfdGetfd(Task& task, GuestFd pidfd, GuestFd fd, unsigned flags) {
  if (flags != 0) return Errno{EINVAL};
  const Task* subject = task.kernel().Find(TRY(platform::SubjectOfPidfd(task.tid(), pidfd)));
  if (subject == nullptr) return Errno{ESRCH};
  if (!task.MayInspect(*subject)) return Errno{EPERM};
  const bool path_only = TRY(subject->Describe(fd)).path_only();
  return platform::GiveFd{TRY(task.kernel().Borrow(*subject, fd)), /*close_on_exec=*/true,
                          path_only};
}

Result<int64_t> SysKcmp(Task& task, pid_t first, pid_t second, int kind, uint64_t first_index,
                        uint64_t second_index) {
  const Task& one = *TRY(Inspected(task, first, Errno{EPERM}));
  const Task& other = *TRY(Inspected(task, second, Errno{EPERM}));
  if (kind == KCMP_EPOLL_TFD) return Errno{EOPNOTSUPP};
  if (kind < KCMP_FILE || kind > KCMP_SYSVSEM) return Errno{EINVAL};
  if (kind == KCMP_FS) {  // 3 is "differs, in no order".
    return int64_t{&one.context() == &other.context() ? 0 : 3};
  }
  return int64_t{TRY(Checked(syscall(SYS_kcmp, HostPid(one.tid()), HostPid(other.tid()), kind,
                                     first_index, second_index)))};
}

}  // namespace picket::sentry
