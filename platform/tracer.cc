// The tracer's handling of forks, execs, exits and traps.

#include "platform/tracer.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/strings.h"
#include "platform/short_transfer.h"
#include "platform/thread_facts.h"

namespace picket::platform {
namespace {

// Enough to keep the guest busy, and few enough to let the loop's other work in between.
constexpr int kStopsPerTurn = 64;

// A thread that is killed in one stop moves on to its exit stop, where requests still succeed and
// the message is its status. So check afterwards which stop it is in.
Result<Tid> ThreadOfEvent(Tid tid, int event) {
  const uint64_t message = TRY(MessageOfStop(tid));
  siginfo_t info{};
  TRY(Succeeded(ptrace(PTRACE_GETSIGINFO, HostPid(tid), nullptr, &info)));
  if (info.si_code >> 8 != event) return Errno{ESRCH};
  return Tid{static_cast<pid_t>(message)};
}

bool IsFork(const Call& call) {
  return call.number == SYS_clone || call.number == SYS_fork || call.number == SYS_vfork;
}

// Those of a thread's children that are traced and have not been reaped by us.
std::vector<Tid> TracedChildren(Tid parent) {
  const pid_t pid = HostPid(parent);
  const Result<std::string> list =
      ReadFileAt(AT_FDCWD, Cat(pid, "/task/", pid, "/children"), size_t{64} << 20);
  std::vector<Tid> children;
  if (!list.ok()) return children;
  for (const absl::string_view word : absl::StrSplit(*list, ' ')) {
    pid_t child = 0;
    siginfo_t info{};
    if (absl::SimpleAtoi(word, &child) &&
        waitid(P_PID, child, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) == 0) {
      children.push_back(Tid{child});
    }
  }
  return children;
}

uint64_t CloneFlags(const Call& call) {
  if (call.number == SYS_clone) return call.args[0];
  return call.number == SYS_vfork ? CLONE_VM | CLONE_VFORK | SIGCHLD : SIGCHLD;
}

}  // namespace

bool Tracer::Thread::Quiet() const {
  return held || offered || steering || in_vfork || exiting || (in_flight && in_flight->park);
}

Tracer::Thread* Tracer::Find(Tid tid) {
  const auto found = threads_.find(tid);
  return found == threads_.end() ? nullptr : &found->second;
}

std::vector<Tid> Tracer::ThreadsOf(Tid process) const {
  std::vector<Tid> tids;
  for (const auto& [tid, thread] : threads_) {
    if (thread.info.process == process) tids.push_back(tid);
  }
  return tids;
}

StoppedThread Tracer::Stopped(const Thread& thread, const Registers& registers, bool at_entry) {
  StoppedThread stopped(thread.info, stops_, registers, at_entry);
  stopped.debugged_ = debuggers_.Traces(thread.info.tid);
  return stopped;
}

void Tracer::RunPostponed(Thread& thread) {
  thread.offered = false;
  std::exchange(thread.postponed, nullptr)();
}

Result<> Tracer::Start() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  child_signals_ = TRY(Own(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)));
  return loop_.Watch(child_signals_.get(), [this] {
    signalfd_siginfo info{};
    if (read(child_signals_.get(), &info, sizeof info) > 0) Drain();
  });
}

Result<> Tracer::AddRoot(Tid root) {
  threads_[root].info = {root, root, TRY(Registers::Read(root)).instruction_pointer()};
  return Ok{};
}

void Tracer::ReleaseRoot(Tid root) {
  if (Thread* thread = Find(root)) Resume(*thread);
}

void Tracer::TakeOver(Tid tid, Outcome outcome) {
  Thread* thread = Find(tid);
  if (thread == nullptr) return;
  thread->taken_over = std::move(outcome);
  Interrupt(tid);
}

void Tracer::Wake(Tid tid) {
  const Thread* thread = Find(tid);
  if (thread != nullptr && thread->in_flight && thread->in_flight->park) Interrupt(tid);
}

bool Tracer::Pause(Tid tid) {
  Thread* thread = Find(tid);
  if (thread == nullptr) return true;
  if (!std::exchange(thread->paused, true)) {
    ++thread->holds;
    if (!thread->Quiet()) Interrupt(tid);
  }
  return thread->Quiet();
}

void Tracer::UnpauseAll() {
  for (auto& [tid, thread] : threads_) {
    if (std::exchange(thread.paused, false)) DropHold(thread);
  }
}

void Tracer::DropHold(Thread& thread) {
  if (--thread.holds > 0) return;
  if (thread.held) ResumeFromTrap(thread, *std::exchange(thread.held, std::nullopt)).IgnoreError();
  if (thread.postponed) RunPostponed(thread);
}

void Tracer::Drain() {
  for (int turn = 0; turn < kStopsPerTurn; ++turn) {
    const std::optional<Stop> stop = stops_.Poll();
    if (!stop) return;
    OnStop(*stop);
    while (RunReadySteer()) {
    }
  }
  loop_.Post([this] { Drain(); });
}

void Tracer::OnStop(const Stop& stop) {
  const bool was_tethered = tether_.OnStop(stop.tid);
  Thread* thread = Find(stop.tid);
  if (thread == nullptr) return OnUnknownThread(stop);
  thread->was_tethered = was_tethered;
  if (!stop.ended()) return OnEvent(*thread, stop).IgnoreError();
  debuggers_.OnEnd(thread->info, stop.status);
  waits_.OnChange(stop.tid);
  Forget(stop.tid);
  supervisor_.OnExit(stop.tid, stop.tid == init_ && init_fault_ != 0 ? init_fault_ : stop.status);
}

void Tracer::OnUnknownThread(const Stop& stop) {
  if (!stop.ended() && stop.event() == PTRACE_EVENT_EXIT) {
    ptrace(PTRACE_CONT, HostPid(stop.tid), nullptr, 0);
    return;
  }
  if (!unclaimed_.insert_or_assign(stop.tid, stop).second) return;
  // OnExiting finds most children whose parent was killed in the fork. None must wait for ever.
  if (!reaping_unclaimed_) ReapUnclaimed({});
}

void Tracer::ReapUnclaimed(const std::vector<Tid>& suspects) {
  for (const Tid tid : suspects) {
    const auto found = unclaimed_.extract(tid);
    if (found && !found.mapped().ended()) kill(HostPid(tid), SIGKILL);
  }
  reaping_unclaimed_ = !unclaimed_.empty();
  if (!reaping_unclaimed_) return;
  std::vector<Tid> waiting;
  for (const auto& [tid, stop] : unclaimed_) waiting.push_back(tid);
  loop_.After(absl::Seconds(5), [this, waiting] {
    Drain();  // The sentry may have been frozen, with the parent's report waiting.
    ReapUnclaimed(waiting);
  });
}

void Tracer::Forget(Tid tid) {
  for (PendingSteer& pending : steers_) {
    if (pending.caller.tid() == tid) pending.caller.lost_ = true;
    std::erase(pending.steer.others, tid);
  }
  threads_.erase(tid);
  tether_.OnExit(tid);
}

Result<> Tracer::OnEvent(Thread& thread, const Stop& stop) {
  if (stop.at_syscall()) return OnSyscallStop(thread);
  switch (stop.event()) {
    case 0:
      return OnSignal(thread, stop.signal());
    case PTRACE_EVENT_SECCOMP:
      return OnSeccompStop(thread);
    case PTRACE_EVENT_STOP:
      return OnTrap(thread, stop);
    case PTRACE_EVENT_FORK:
    case PTRACE_EVENT_VFORK:
    case PTRACE_EVENT_CLONE:
      return OnClone(thread, stop.event());
    case PTRACE_EVENT_EXEC:
      return OnExec(stop.tid);
    case PTRACE_EVENT_EXIT:
      return OnExiting(thread);
    default:
      thread.in_vfork = false;
      Offer(
          thread, {},
          [&](auto then) { debuggers_.OnEvent(stop.tid, stop.event(), thread.vfork_child, then); },
          [this](Thread& released, Release) { Resume(released); });
      return Ok{};
  }
}

Result<> Tracer::OnClone(Thread& parent, int event) {
  const Tid tid = parent.info.tid;
  const bool rewritten = parent.in_flight && !parent.in_flight->untouched;
  const uint64_t flags =
      CloneFlags((rewritten ? parent.in_flight->saved : TRY(Registers::Read(tid))).call());
  const Tid child = TRY(ThreadOfEvent(tid, event));
  const pid_t number = debuggers_.Traces(tid) ? GuestNumberOf(child) : 0;
  Adopt(parent, child, flags);
  parent.in_vfork = event == PTRACE_EVENT_VFORK;
  parent.vfork_child = number;
  Offer(
      parent, {}, [&](auto then) { debuggers_.OnCloned(tid, number, flags, then); },
      [this](Thread& released, Release) { Resume(released); });
  return Ok{};
}

Result<> Tracer::OnExiting(Thread& thread) {
  const Tid tid = thread.info.tid;
  // A leader's end is not reported while other threads live, so note it now.
  thread.exiting = true;
  thread.held.reset();
  thread.postponed = nullptr;
  for (PendingSteer& pending : steers_) pending.caller.lost_ |= pending.caller.tid() == tid;
  // Killed in a fork, it has not reported the child, which lives on.
  if (const Result<Registers> registers = Registers::Read(tid);
      registers.ok() && IsFork(registers->call())) {
    const Call call = registers->call();
    for (const Tid child : TracedChildren(tid)) {
      if (Find(child) == nullptr) Adopt(thread, child, CloneFlags(call) & ~uint64_t{CLONE_THREAD});
    }
  }
  debuggers_.ReleaseTracees(thread.info);
  Offer(
      thread, {}, [&](auto then) { debuggers_.OnExiting(tid, then); },
      [tid](Thread&, Release) { ptrace(PTRACE_CONT, HostPid(tid), nullptr, 0); });
  return Ok{};
}

void Tracer::Adopt(const Thread& parent, Tid tid, uint64_t flags) {
  Thread& child = threads_[tid];
  child.info = {tid, (flags & CLONE_THREAD) != 0 ? parent.info.process : tid, parent.info.loader};
  child.errands = parent.errands;
  child.paused = parent.paused;
  child.holds = parent.paused ? 1 : 0;
  if (parent.was_tethered) tether_.Free(parent.info.tid, tid);
  // A Steer that holds the parent means all who share its descriptors.
  for (PendingSteer& pending : steers_) {
    std::vector<Tid>& others = pending.steer.others;
    if (std::ranges::find(others, parent.info.tid) == others.end()) continue;
    others.push_back(tid);
    ++child.holds;
  }
  supervisor_.OnClone(parent.info.tid, tid, flags);
  debuggers_.OnClone(parent.info.tid, child.info, flags);
  if (const auto early = unclaimed_.extract(tid)) OnStop(early.mapped());
}

Result<> Tracer::OnExec(Tid leader) {
  const Result<Tid> reported = ThreadOfEvent(leader, PTRACE_EVENT_EXEC);
  // Killed. If it was not the leader before, its old number has no other end.
  if (!reported.ok()) {
    for (const Tid tid : ThreadsOf(leader)) {
      if (tid != leader) OnStop({tid, SIGKILL});
    }
    return reported.error();
  }
  const Tid former = *reported;
  if (former != leader) {
    auto errands = std::move(threads_.at(former).errands);
    const bool paused = threads_.at(former).paused;
    Forget(former);
    Forget(leader);
    threads_[leader].errands = std::move(errands);
    if (paused) Pause(leader);
  }
  Thread& thread = threads_.at(leader);
  thread.info = {leader, leader};
  thread.in_flight.reset();
  debuggers_.OnExec(former, leader);
  supervisor_.OnExec(former, leader);
  if (options_.report_results) supervisor_.OnResult(leader, 0);
  thread.info.loader = TRY(Registers::Read(leader)).instruction_pointer();
  Resume(thread);
  return Ok{};
}

// A new thread's first stop, our own interrupt, or a group stop.
Result<> Tracer::OnTrap(Thread& thread, const Stop& stop) {
  Registers registers = TRY(Registers::Read(stop.tid));
  if (thread.taken_over) {
    StoppedThread stopped = Stopped(thread, registers, false);
    stopped.passed_group_stop_ = stop.signal() != SIGTRAP;
    return Apply(thread, stopped, *std::exchange(thread.taken_over, std::nullopt));
  }
  if (stop.signal() == SIGTRAP && thread.restarter.Mend(thread.info, registers)) {
    TRY(registers.Write(stop.tid));
  }
  if (!thread.errands.empty()) {
    StoppedThread stopped = Stopped(thread, registers, false);
    for (const auto& errand : std::exchange(thread.errands, {})) errand(stopped);
    TRY(stopped.Leave(registers));
    Resume(thread, 0, true);  // Back to a stop like this one, where an interrupted call restarts.
  } else if (thread.holds > 0) {
    thread.held = stop;
  } else {
    return ResumeFromTrap(thread, stop);
  }
  return Ok{};
}

Result<> Tracer::ResumeFromTrap(Thread& thread, const Stop& stop) {
  const bool stopping = stop.signal() != SIGTRAP;
  if (std::exchange(thread.listening, stopping) != stopping) {
    supervisor_.OnGroupStop(stop.tid, stopping ? stop.signal() : 0);
    waits_.OnChange(stop.tid);
  }
  Offer(
      thread, {.listen = stopping},
      [&](auto then) { debuggers_.OnTrap(stop.tid, stop.signal(), then); },
      [this](Thread& released, Release release) {
        LeaveTrap(released, release.listen).IgnoreError();
      });
  return Ok{};
}

Result<> Tracer::LeaveTrap(Thread& thread, bool listen) {
  const Tid tid = thread.info.tid;
  if (listen) return Succeeded(ptrace(PTRACE_LISTEN, HostPid(tid), nullptr, 0));
  const Registers registers = TRY(Registers::Read(tid));
  if (const std::optional<Call> rest = RestOfTransfer(thread.info, registers)) {
    StoppedThread stopped = Stopped(thread, registers, false);
    return Launch(thread, stopped, *rest, {.continues = true});
  }
  Resume(thread);
  return Ok{};
}

void Tracer::Resume(Thread& thread, int signal, bool trap_again) {
  // Any stop cancels a pending interrupt, so ask again while there is a reason.
  const Tid tid = thread.info.tid;
  const Ticket* ticket =
      thread.in_flight && thread.in_flight->park ? thread.in_flight->park->ticket.get() : nullptr;
  if (trap_again || thread.holds > 0 || !thread.errands.empty() || thread.taken_over ||
      (ticket != nullptr && ticket->ready()) || debuggers_.WantsTrap(tid)) {
    Interrupt(tid);
  }
  int request = debuggers_.PaceOf(tid);
  const bool watched = thread.restarter.following() || waits_.Serves(thread.info.process);
  if (thread.in_flight || (request == PTRACE_CONT && watched)) request = PTRACE_SYSCALL;
  ptrace(static_cast<__ptrace_request>(request), HostPid(tid), nullptr, signal);
}

}  // namespace picket::platform
