// From the tracer's stops to a debugger's.

#include "platform/debug/debuggers.h"

#include <sched.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "platform/loader/protocol.h"
#include "platform/stop_queue.h"
#include "platform/thread_facts.h"

namespace picket::platform {
namespace {

int EventCode(int event, int signal = SIGTRAP) { return event << 8 | signal; }

// 0 if the debugger is not to hear of it.
int EventOfClone(uint64_t flags) {
  if ((flags & CLONE_UNTRACED) != 0) return 0;
  if ((flags & CLONE_VFORK) != 0) return PTRACE_EVENT_VFORK;
  return (flags & CSIGNAL) == SIGCHLD ? PTRACE_EVENT_FORK : PTRACE_EVENT_CLONE;
}

}  // namespace

void Debuggers::Signal(const Tracee& tracee, int signal) {
  tgkill(HostPid(tracee.process), HostPid(tracee.tid), signal);
}

void Debuggers::Add(const Attachment& attachment) {
  const bool followed = waits_.Serves(attachment.debugger_process);
  waits_.Add(attachment.debugger_process, attachment.debugger, {attachment.tid, attachment.process},
             attachment.user);
  if (!followed) follow_(attachment.debugger_process);
  Tracee& tracee = tracees_[attachment.tid] = {attachment, GuestNumberOf(attachment.tid)};
  Publish(tracee);
  if (attachment.start == Start::kAttach) Signal(tracee, SIGSTOP);
}

void Debuggers::Remove(Tid tid) {
  tracees_.erase(tid);
  const absl::MutexLock lock(&mu_);
  standings_.erase(tid);
}

void Debuggers::Publish(const Tracee& tracee) {
  const absl::MutexLock lock(&mu_);
  standings_[tracee.tid] = {tracee.debugger, tracee.privileged, tracee.halt || tracee.listening};
}

std::optional<Standing> Debuggers::StandingOf(Tid tid) const {
  const absl::MutexLock lock(&mu_);
  const auto found = standings_.find(tid);
  return found == standings_.end() ? std::nullopt : std::optional(found->second);
}

Result<> Debuggers::Attach(const Attachment& attachment) {
  if (Traces(attachment.tid) || IsZombie(attachment.tid)) return Errno{EPERM};
  Add(attachment);
  // One that is in a group stop reports that.
  if (attachment.start != Start::kTraceMe) Interrupt(attachment.tid);
  return Ok{};
}

int Debuggers::PaceOf(Tid tid) const {
  if (!Traces(tid)) return PTRACE_CONT;
  const Tracee& tracee = tracees_.at(tid);
  if (tracee.loading || tracee.pace == Pace::kCalls || tracee.pace == Pace::kStepOverCall) {
    return PTRACE_SYSCALL;
  }
  return tracee.pace == Pace::kSteps ? PTRACE_SINGLESTEP : PTRACE_CONT;
}

// NOLINTNEXTLINE(misc-no-recursion): only once, since the exit is then no longer owed.
void Debuggers::Stop(Tid tid, Halt halt) {
  if (!Traces(tid)) return halt.then(halt.unattended);
  Tracee& tracee = tracees_.at(tid);
  if (std::exchange(tracee.exit_owed, false)) {
    halt = CallHalt(tracee, Halt::Kind::kExit, [this, tid, halt](Release) { Stop(tid, halt); });
  }
  tracee.wants_trap = tracee.listening = false;
  waits_.Stopped(tid, tracee.halt.emplace(std::move(halt)).code);
  Publish(tracee);
}

Debuggers::Halt Debuggers::CallHalt(const Tracee& tracee, Halt::Kind kind, Then then) {
  const int mark = (tracee.options & PTRACE_O_TRACESYSGOOD) != 0 ? 0x80 : 0;
  return {kind, SIGTRAP | mark, kind == Halt::Kind::kEntry ? kEntryMessage : kExitMessage,
          std::move(then)};
}

void Debuggers::OnCallEntry(Tid tid, Then then) {
  Tracee& tracee = tracees_.at(tid);
  const Result<Registers> registers = Registers::Read(tid);
  if (!registers.ok()) return then({});
  tracee.call_number = registers->call().number;
  if (tracee.loading) {
    if (tracee.call_number == loader::kLoadedCall) tracee.loading->last_call = registers->call();
    return then({});
  }
  if (std::exchange(tracee.exit_owed, false) || tracee.pace != Pace::kCalls) return then({});
  Stop(tid, CallHalt(tracee, Halt::Kind::kEntry, std::move(then)));
}

void Debuggers::OnCallExit(Tid tid, Then then) {
  Tracee& tracee = tracees_.at(tid);
  if (tracee.loading) {
    if (!tracee.loading->last_call) return then({});
    return EnterProgram(tid, *std::exchange(tracee.loading, std::nullopt), std::move(then));
  }
  Result<Registers> registers = Registers::Read(tid);
  if (!registers.ok() || tracee.pace == Pace::kFree || tracee.pace == Pace::kSteps) return then({});
  Call call = registers->call();
  const bool restarts = call.number >= 0 && IsRestart(registers->result());
  tracee.exit_owed = restarts && tracee.pace == Pace::kCalls;
  if (restarts) return then({});
  if (tracee.pace == Pace::kStepOverCall) {
    return Stop(tid, {Halt::Kind::kStep, SIGTRAP, 0, std::move(then)});
  }
  // The tracer answers a call by taking its number away.
  if (call.number < 0 && tracee.call_number != SYS_rt_sigreturn) {
    call.number = tracee.call_number;
    registers->SetCall(call);
    registers->Write(tid).IgnoreError();
  }
  Stop(tid, CallHalt(tracee, Halt::Kind::kExit, std::move(then)));
}

// Does the loader's last few instructions for it, so that the thread stands where Linux has it at
// the end of an execve.
void Debuggers::EnterProgram(Tid tid, const Loading& loading, Then then) {
  if (Result<Registers> registers = Registers::Read(tid); registers.ok() && loading.last_call) {
    registers->StartProgram(loading.last_call->args[0], loading.last_call->args[1]);
    registers->Write(tid).IgnoreError();
  }
  const Tracee& tracee = tracees_.at(tid);
  if (!tracee.Wants(PTRACE_EVENT_EXEC) && !tracee.seized()) Signal(tracee, SIGTRAP);
  OnEvent(tid, PTRACE_EVENT_EXEC, loading.former_number,
          [this, tid, then = std::move(then)](Release) {
            if (!Traces(tid)) return then({});
            OnCallExit(tid, then);
          });
}

void Debuggers::OnSignal(Tid tid, int signal, Then then) {
  Stop(tid, {Halt::Kind::kSignal, signal, 0, std::move(then), {.signal = signal}});
}

void Debuggers::OnTrap(Tid tid, int signal, Then then) {
  Tracee& tracee = tracees_.at(tid);
  const bool stopping = signal != SIGTRAP;
  tracee.defies_group_stop &= stopping;
  if (!tracee.wants_trap) {
    // The tracer's own interrupt, unless a group stop has begun or ended.
    if (tracee.defies_group_stop && !tracee.listening) return then({});
    if (stopping == tracee.listening) return then({.listen = stopping});
  }
  Stop(tid, {stopping ? Halt::Kind::kGroupStop : Halt::Kind::kEvent,
             tracee.seized() ? EventCode(PTRACE_EVENT_STOP, signal) : signal,
             0,
             std::move(then),
             {.listen = stopping}});
}

void Debuggers::OnEvent(Tid tid, int event, uint64_t message, Then then) {
  if (event == 0 || !tracees_.at(tid).Wants(event)) return then({});
  Stop(tid, {Halt::Kind::kEvent, EventCode(event), message, std::move(then)});
}

void Debuggers::OnClone(Tid parent, const ThreadInfo& child, uint64_t flags) {
  if (!Traces(parent)) return;
  const Tracee& theirs = tracees_.at(parent);
  const int event = EventOfClone(flags);
  if ((flags & CLONE_PTRACE) == 0 && (event == 0 || !theirs.Wants(event))) return;
  Attachment attachment = static_cast<const Attachment&>(theirs);
  attachment.start = theirs.seized() ? Start::kSeize : Start::kAttach;
  attachment.tid = child.tid;
  attachment.process = child.process;
  Add(attachment);
  tracees_.at(child.tid).wants_trap = attachment.start == Start::kSeize;
}

void Debuggers::OnCloned(Tid tid, pid_t child, uint64_t flags, Then then) {
  OnEvent(tid, EventOfClone(flags), child, std::move(then));
}

void Debuggers::OnExec(Tid former, Tid leader) {
  if (tracees_.empty()) return;
  if (former != leader) {
    if (Traces(leader)) {  // It vanishes without a word.
      waits_.Remove(leader);
      Remove(leader);
    }
    waits_.Renumber(former, leader);
    if (Traces(former)) {
      tracees_[leader] = tracees_.at(former);
      tracees_[leader].tid = leader;
      Remove(former);
    }
    for (auto& [tid, tracee] : tracees_) {
      if (tracee.debugger == former) tracee.debugger = leader;
      Publish(tracee);
    }
  }
  if (!Traces(leader)) return;
  Tracee& tracee = tracees_.at(leader);
  tracee.loading = {std::exchange(tracee.number, GuestNumberOf(leader))};
}

void Debuggers::OnExiting(Tid tid, Then then) {
  Tracee& tracee = tracees_.at(tid);
  tracee.halt.reset();  // It was killed there.
  tracee.exit_owed = false;
  waits_.Exiting(tid, tid == tracee.process);
  const Result<uint64_t> status = MessageOfStop(tid);
  OnEvent(tid, PTRACE_EVENT_EXIT, status.ok() ? *status : 0, std::move(then));
}

void Debuggers::ReleaseTracees(const ThreadInfo& debugger) {
  if (!waits_.Serves(debugger.process)) return;
  std::vector<Tid> released;
  for (const auto& [tid, tracee] : tracees_) {
    if (tracee.debugger == debugger.tid) released.push_back(tid);
  }
  for (const Tid tid : released) {
    Tracee& tracee = tracees_.at(tid);
    if ((tracee.options & PTRACE_O_EXITKILL) != 0) kill(HostPid(tid), SIGKILL);
    std::optional<Halt> halt = std::move(tracee.halt);
    if (waits_.Resumed(tid) && halt) halt->unattended.signal = 0;
    waits_.Remove(tid);
    Remove(tid);
    Interrupt(tid);  // To join a group stop again.
    if (halt) halt->then(halt->unattended);
  }
  waits_.OnDebuggerEnd(debugger.process, debugger.tid);
}

void Debuggers::OnEnd(const ThreadInfo& thread, int wait_status) {
  ReleaseTracees(thread);
  if (!Traces(thread.tid)) return;
  waits_.Ended(thread.tid, wait_status);
  Remove(thread.tid);
}

}  // namespace picket::platform
