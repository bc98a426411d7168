// The tracer's handling of system calls: from a stop to an Outcome, and back into registers.

#include <poll.h>
#include <sys/syscall.h>

#include <algorithm>

#include "platform/guest_memory.h"
#include "platform/loader/protocol.h"
#include "platform/short_transfer.h"
#include "platform/tracer.h"

namespace picket::platform {
namespace {

// The descriptor is the guest's own, and the poll is direct: a guest that rewrites the request
// changes only how long it waits.
Result<Call> PollFor(const Park& park, Tid tid, const Registers& registers) {
  // A Wake that came before now found nobody to interrupt.
  const auto timeout_ms =
      static_cast<uint64_t>(park.ticket && park.ticket->ready() ? 0 : park.timeout_ms);
  if (!park.until) return Call{SYS_poll, {0, 0, timeout_ms}};
  const GuestPtr<pollfd> request{registers.FreeStack(sizeof(pollfd))};
  TRY(GuestMemory(tid).Write(request, {Number(park.until->fd), park.until->events}));
  return Call{SYS_poll, {request.address, 1, timeout_ms}};
}

// The sentry's sendmsg sends only what fits at once, and a send in its place can be woken as any
// can. Both are mended at a trap, as the kernel's own would be.
bool IsUnfinishedSend(const ThreadInfo& thread, const Registers& registers) {
  return registers.call().number == SYS_sendmsg &&
         (registers.result() == -EINTR || RestOfTransfer(thread, registers));
}

}  // namespace

Result<> Tracer::OnSeccompStop(Thread& thread) {
  if (thread.in_flight) {  // The call that we put there.
    Resume(thread);
    return Ok{};
  }
  Registers registers = TRY(Registers::Read(thread.info.tid));
  if (const std::optional<Call> wait = std::exchange(thread.diverted, std::nullopt)) {
    registers.SetCall(*wait);
    TRY(registers.Write(thread.info.tid));
  }
  const Call call = registers.call();
  Outcome outcome = supervisor_.OnCall(thread.info.tid, call);
  const auto* proceed = std::get_if<Continue>(&outcome);
  if (proceed != nullptr && !proceed->instead && waits_.Takes(thread.info.process, call)) {
    outcome = waits_.Answer(thread.info, call);
  }
  StoppedThread stopped = Stopped(thread, registers, true);
  return Apply(thread, stopped, std::move(outcome));
}

// The filter would let a wait through, so one that is ours gets a number that it stops.
Result<> Tracer::EnterCall(Thread& thread) {
  Registers registers = TRY(Registers::Read(thread.info.tid));
  if (waits_.Takes(thread.info.process, registers.call())) {
    thread.diverted = registers.call();
    registers.SetCall({loader::kReportCall, registers.call().args});
    TRY(registers.Write(thread.info.tid));
  }
  Resume(thread);
  return Ok{};
}

// For a thread whose call has its result, and will have no further stop.
void Tracer::LeaveCall(Thread& thread, bool trap_again) {
  Offer(
      thread, {}, [&](auto then) { debuggers_.OnCallExit(thread.info.tid, then); },
      [this, trap_again](Thread& released, Release) { Resume(released, 0, trap_again); });
}

Result<> Tracer::OnSyscallStop(Thread& thread) {
  const Registers registers = TRY(Registers::Read(thread.info.tid));
  thread.restarter.OnSyscallStop(registers);
  thread.diverted.reset();
  if (!thread.in_flight) {
    const Tid tid = thread.info.tid;
    if (thread.taken_over) {  // Its result comes at the next stop.
      Resume(thread);
    } else if (TRY(MessageOfStop(tid)) == kEntryMessage) {
      Offer(
          thread, {}, [&](auto then) { debuggers_.OnCallEntry(tid, then); },
          [this](Thread& released, Release) { EnterCall(released).IgnoreError(); });
    } else {
      LeaveCall(thread);
    }
    return Ok{};
  }
  const InFlight flight = *std::exchange(thread.in_flight, std::nullopt);
  if (flight.untouched) {  // Its registers are the kernel's business: think of rt_sigreturn.
    if (options_.report_results) supervisor_.OnResult(thread.info.tid, registers.result());
    LeaveCall(thread);
    return Ok{};
  }
  StoppedThread stopped = Stopped(thread, flight.saved, false);
  if (flight.continues) {
    const int64_t more = registers.result();
    Registers total = flight.saved;
    total.SetResult(total.result() + std::max<int64_t>(more, 0));
    // An error ends it for good. It may have raised SIGPIPE, whose stop must not try again.
    if (more <= 0 && !IsRestart(more)) total.Skip(total.result());
    TRY(stopped.Restore(total));
    Resume(thread, 0, more > 0);  // To see whether there is more still.
    return Ok{};
  }
  if (flight.exec.undo) stopped.Run(*flight.exec.undo).IgnoreError();
  if (flight.after) flight.after(registers.result());
  if (!flight.park) return Finish(thread, stopped, registers.result());

  std::optional<Outcome> outcome;
  if (flight.park->ticket) outcome = flight.park->ticket->Redeem();
  return Apply(thread, stopped, outcome ? std::move(*outcome) : Return{kRestartIfAsked});
}

Result<> Tracer::Apply(Thread& thread, StoppedThread& stopped, Outcome outcome) {
  if (const auto* done = std::get_if<Return>(&outcome)) return Finish(thread, stopped, done->value);

  if (auto* give = std::get_if<GiveFd>(&outcome)) {
    const Result<int64_t> number = stopped.Install(give->fd.get(), give->close_on_exec);
    give->fd = {};
    return Finish(thread, stopped, number);
  }
  if (const auto* proceed = std::get_if<Continue>(&outcome)) {
    if (proceed->instead || proceed->after || !stopped.at_entry_ || stopped.saved_mask_) {
      return Launch(thread, stopped, proceed->instead.value_or(stopped.saved_.call()),
                    {.after = proceed->after});
    }
    if (options_.report_results) thread.in_flight = {.untouched = true};
    Resume(thread);
    return Ok{};
  }
  if (const auto* exec = std::get_if<ExecLoader>(&outcome)) {
    const auto prepared = exec_arguments_.Prepare(stopped, thread.info.loader, *exec);
    if (!prepared.ok()) {
      if (exec->on_failure) exec->on_failure(-static_cast<int>(prepared.error()));
      return Finish(thread, stopped, prepared.error());
    }
    return Launch(thread, stopped, prepared->call, {.exec = *prepared, .after = exec->on_failure});
  }
  if (const auto* park = std::get_if<Park>(&outcome)) {
    const Result<Call> poll = PollFor(*park, stopped.tid(), stopped.saved_);
    if (!poll.ok()) return Finish(thread, stopped, poll.error());
    return Launch(thread, stopped, *poll, {.park = *park});
  }
  BeginSteer(thread, stopped, std::move(std::get<Steer>(outcome)));
  return Ok{};
}

Result<> Tracer::Finish(Thread& thread, StoppedThread& stopped, Result<int64_t> result) {
  const int64_t value = result.ok() ? *result : ErrorValue(result.error());
  if (options_.report_results) supervisor_.OnResult(thread.info.tid, value);
  Registers registers = stopped.saved_;
  thread.interrupted.reset();
  registers.SetResult(value);
  if (!IsRestart(value) && !IsUnfinishedSend(thread.info, registers)) {
    registers.Skip(value);
    TRY(stopped.Restore(registers));
    if (stopped.at_entry_) {
      Resume(thread, 0, stopped.passed_group_stop_);
    } else {
      LeaveCall(thread, stopped.passed_group_stop_);
    }
    return Ok{};
  }
  thread.interrupted = registers.call();
  TRY(stopped.Leave(registers));
  LeaveCall(thread, true);  // The kernel restarts a call only on its way out of signal handling.
  return Ok{};
}

Result<> Tracer::Launch(Thread& thread, StoppedThread& stopped, const Call& call, InFlight flight) {
  TRY(stopped.Enter(call));
  flight.saved = stopped.saved_;
  thread.in_flight = std::move(flight);
  Resume(thread, 0, stopped.passed_group_stop_);
  return Ok{};
}

void Tracer::BeginSteer(Thread& thread, const StoppedThread& stopped, Steer steer,
                        int fatal_signal) {
  std::erase_if(steer.others, [&](Tid tid) { return tid == stopped.tid() || !Find(tid); });
  for (const Tid tid : steer.others) {
    Thread& other = threads_.at(tid);
    ++other.holds;
    if (steer.errand) other.errands.push_back(steer.errand);
    if (steer.errand && other.held) {
      other.held.reset();
      Resume(other);
    } else if (!other.Quiet()) {
      Interrupt(tid);
    }
  }
  thread.steering = true;
  steers_.push_back({stopped, std::move(steer), fatal_signal});
}

bool Tracer::RunReadySteer() {
  const auto ready = std::ranges::find_if(steers_, [this](const PendingSteer& pending) {
    return pending.caller.lost_ || std::ranges::all_of(pending.steer.others, [this](Tid tid) {
             return threads_.at(tid).Quiet();
           });
  });
  if (ready == steers_.end()) return false;
  PendingSteer pending = std::move(*ready);
  steers_.erase(ready);

  std::optional<Outcome> outcome;
  pending.caller.debugged_ = debuggers_.Traces(pending.caller.tid());
  if (!pending.caller.lost_) outcome = pending.steer.then(pending.caller);
  if (outcome && pending.fatal_signal != 0) {  // Before the others can run on.
    Thread& dying = threads_.at(pending.caller.tid());
    dying.steering = false;
    Resume(dying, pending.fatal_signal);
    outcome.reset();
  }
  for (const Tid tid : pending.steer.others) DropHold(threads_.at(tid));
  if (outcome) {
    Thread& thread = threads_.at(pending.caller.tid());
    thread.steering = false;
    Apply(thread, pending.caller, std::move(*outcome)).IgnoreError();
  }
  return true;
}

}  // namespace picket::platform
