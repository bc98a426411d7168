// The tracer's handling of signals, from their stop to their delivery.

#include <sys/ptrace.h>
#include <sys/resource.h>

#include <csignal>

#include "platform/loader/protocol.h"
#include "platform/penalty.h"
#include "platform/short_transfer.h"
#include "platform/thread_facts.h"
#include "platform/tracer.h"

namespace picket::platform {
namespace {

// For a thread that is stopped with `signal`: whether its own instruction raised that.
bool IsFault(Tid tid, int signal) {
  constexpr std::array kFaults = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS};
  siginfo_t info{};
  return std::ranges::count(kFaults, signal) > 0 &&
         ptrace(PTRACE_GETSIGINFO, HostPid(tid), nullptr, &info) == 0 && info.si_code > 0;
}

// The fast lane follows a call's pointers itself. If one was bad, this makes it leave the call to
// the sentry, which answers EFAULT.
Result<bool> RecoverInLane(const ThreadInfo& thread, int signal) {
  if (signal != SIGSEGV && signal != SIGBUS) return false;
  Registers registers = TRY(Registers::Read(thread.tid));
  const uint64_t offset = registers.instruction_pointer() - thread.loader;
  if (offset < loader::kCopyOffset || offset >= loader::kCopyEndOffset ||
      !IsFault(thread.tid, signal))
    return false;
  registers.Jump(thread.loader + loader::kFaultOffset);
  TRY(registers.Write(thread.tid));
  return true;
}

bool WouldDumpCore(Tid tid, int signal) {
  constexpr std::array kDumping = {SIGQUIT, SIGILL,  SIGTRAP, SIGABRT, SIGBUS,
                                   SIGFPE,  SIGSEGV, SIGXCPU, SIGXFSZ, SIGSYS};
  rlimit limit{};
  return std::ranges::count(kDumping, signal) > 0 &&
         prlimit(HostPid(tid), RLIMIT_CORE, nullptr, &limit) == 0 && limit.rlim_cur >= kPageSize &&
         HasDefaultAction(tid, signal);
}

}  // namespace

Result<> Tracer::OnSignal(Thread& thread, int signal) {
  const Tid tid = thread.info.tid;
  if (TRY(RecoverInLane(thread.info, signal))) {
    Resume(thread);
    return Ok{};
  }
  if (signal == SIGSYS) TRY(MendTrap(tid));
  if (signal == SIGCHLD) TRY(waits_.MendSignal(thread.info));
  Registers registers = TRY(Registers::Read(tid));
  const Call call = registers.call();
  if (registers.result() == kRestartIfAsked && options_.notifies(call.number) &&
      thread.interrupted != call) {
    registers.SetResult(kRestartAlways);  // The sentry never saw this call.
    TRY(registers.Write(tid));
  } else if (signal != SIGSTOP && thread.restarter.Mend(thread.info, registers)) {
    TRY(registers.Write(tid));
  }
  if (!debuggers_.Traces(tid)) return Deliver(thread, registers, signal);
  Offer(
      thread, {}, [&](auto then) { debuggers_.OnSignal(tid, signal, then); },
      [this](Thread& released, Release release) {
        const Result<Registers> now = Registers::Read(released.info.tid);
        if (now.ok()) Deliver(released, *now, release.signal).IgnoreError();
      });
  return Ok{};
}

Result<> Tracer::Deliver(Thread& thread, const Registers& registers, int signal) {
  const Tid tid = thread.info.tid;
  if (thread.info.process == init_) {
    // The kernel spares a traced process 1 even its own faults, which would repeat for ever. One
    // that was blocked or ignored has the default action by now.
    if (IsFault(tid, signal) && HasDefaultAction(tid, signal)) {
      init_fault_ = signal;
      return Succeeded(kill(HostPid(init_), SIGKILL));
    }
  } else if (thread.crashed && thread.holds > 0) {  // It must not end the process under the dump.
    thread.offered = true;
    thread.postponed = [this, &thread, signal] { Resume(thread, signal); };
    return Ok{};
  } else if (!thread.crashed && WouldDumpCore(tid, signal)) {
    DumpCore(thread, registers, signal);
    return Ok{};
  }
  // At that next stop, either a handler is about to run or the transfer is still ours to finish.
  Resume(thread, signal, RestOfTransfer(thread.info, registers).has_value());
  return Ok{};
}

// The kernel has nowhere to write a core file. The process's other threads are held while the
// sentry does; so are its parent's, which must not learn of the end before their waits are ours.
void Tracer::DumpCore(Thread& thread, const Registers& registers, int signal) {
  const Tid process = thread.info.process;
  const Tid parent = ParentOf(process);
  auto dump = [this, process, parent, signal](StoppedThread& dying) -> Outcome {
    if (supervisor_.OnCrash(DescribeCrash(threads_.at(dying.tid()), signal))) {
      waits_.DumpedCore(parent, process);
    }
    return Continue{};
  };
  std::vector<Tid> others = ThreadsOf(process);
  for (const Tid tid : others) threads_.at(tid).crashed = true;
  std::ranges::copy(ThreadsOf(parent), std::back_inserter(others));
  BeginSteer(thread, Stopped(thread, registers, false), {dump, std::move(others)}, signal);
}

Crash Tracer::DescribeCrash(const Thread& thread, int signal) {
  Crash crash{.signal = signal};
  ptrace(PTRACE_GETSIGINFO, HostPid(thread.info.tid), nullptr, &crash.info);
  std::vector<Tid> tids = ThreadsOf(thread.info.process);
  std::ranges::partition(tids, [&](Tid tid) { return tid == thread.info.tid; });
  for (const Tid tid : tids) {
    // One that waits in a call of ours is in no stop.
    const std::optional<InFlight>& flight = threads_.at(tid).in_flight;
    const Result<Registers> registers =
        flight && flight->park ? flight->saved : Registers::Read(tid);
    if (!registers.ok()) continue;
    Crash::Thread& described = crash.threads.emplace_back(Crash::Thread{tid, registers->raw()});
    ptrace(PTRACE_GETFPREGS, HostPid(tid), nullptr, &described.floating_point);
  }
  return crash;
}

}  // namespace picket::platform
