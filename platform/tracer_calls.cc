// The tracer's handling of system calls: from a stop to an Outcome, and back into registers.

#include <poll.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include <algorithm>

#include "platform/guest_memory.h"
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

}  // namespace

Result<> Tracer::OnSeccompStop(Thread& thread) {
  if (thread.in_flight) {  // The call that we put there.
    Resume(thread);
    return Ok{};
  }
  const Registers registers = TRY(Registers::Read(thread.info.tid));
  StoppedThread stopped(thread.info, stops_, registers, true);
  return Apply(thread, stopped, supervisor_.OnCall(thread.info.tid, registers.call()));
}

Result<> Tracer::OnSyscallStop(Thread& thread) {
  const Registers registers = TRY(Registers::Read(thread.info.tid));
  thread.restarter.OnSyscallStop(registers);
  if (!thread.in_flight) {
    Resume(thread);
    return Ok{};
  }
  const InFlight flight = *std::exchange(thread.in_flight, std::nullopt);
  if (flight.untouched) {  // Its registers are the kernel's business: think of rt_sigreturn.
    if (options_.report_results) supervisor_.OnResult(thread.info.tid, registers.result());
    Resume(thread);
    return Ok{};
  }
  StoppedThread stopped(thread.info, stops_, flight.saved, false);
  if (flight.continues) {
    const int64_t more = registers.result();
    Registers total = flight.saved;
    total.SetResult(total.result() + std::max<int64_t>(more, 0));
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
    if (!prepared.ok()) return Finish(thread, stopped, prepared.error());
    return Launch(thread, stopped, prepared->call, {.exec = *prepared});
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
  if (!IsRestart(value)) {
    registers.Skip(value);
    TRY(stopped.Restore(registers));
    Resume(thread, 0, stopped.passed_group_stop_);
    return Ok{};
  }
  thread.interrupted = registers.call();
  registers.SetResult(value);
  TRY(stopped.Leave(registers));
  Resume(thread, 0, true);  // The kernel restarts a call only on its way out of signal handling.
  return Ok{};
}

Result<> Tracer::Launch(Thread& thread, StoppedThread& stopped, const Call& call, InFlight flight) {
  TRY(stopped.Enter(call));
  flight.saved = stopped.saved_;
  thread.in_flight = std::move(flight);
  Resume(thread, 0, stopped.passed_group_stop_);
  return Ok{};
}

void Tracer::BeginSteer(Thread& thread, const StoppedThread& stopped, Steer steer) {
  std::erase_if(steer.others, [&](Tid tid) { return tid == stopped.tid() || !Find(tid); });
  for (const Tid tid : steer.others) {
    Thread& other = threads_.at(tid);
    ++other.holds;
    if (steer.errand) other.errands.push_back(steer.errand);
    if (steer.errand && other.held) {
      other.held.reset();
      Resume(other);
    } else if (!other.Quiet()) {
      ptrace(PTRACE_INTERRUPT, HostPid(tid), nullptr, 0);
    }
  }
  thread.steering = true;
  steers_.push_back({stopped, std::move(steer)});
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
  if (!pending.caller.lost_) outcome = pending.steer.then(pending.caller);
  for (const Tid tid : pending.steer.others) {
    Thread& other = threads_.at(tid);
    if (--other.holds == 0 && other.held) {
      ResumeFromTrap(other, *std::exchange(other.held, std::nullopt)).IgnoreError();
    }
  }
  if (outcome) {
    Thread& thread = threads_.at(pending.caller.tid());
    thread.steering = false;
    Apply(thread, pending.caller, std::move(*outcome)).IgnoreError();
  }
  return true;
}

}  // namespace picket::platform
