// The supervising thread blocks only in poll. Whatever can stall (a reader, a writer, the sentry)
// is behind a Pump or a non-blocking call, so nothing keeps it from the timeout or a signal.
#include "sandbox/supervisor.h"

#include <malloc.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <vector>

#include "base/message.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/audit_output.h"
#include "sandbox/gate.h"
#include "sandbox/launch.h"
#include "sandbox/relay.h"
#include "sandbox/report.h"
#include "sandbox/resident/residence.h"
#include "sandbox/signals.h"
#include "wire/gate_launch.h"
#include "wire/launch.h"

namespace picket::sandbox {
namespace {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using namespace std::chrono_literals;

constexpr Time kNever = Time::max();
// For a sentry that has been told to end, or has said that it will.
constexpr auto kEndGrace = 1s;
// For readers to take the last output of a run that was cut short.
constexpr auto kDrainGrace = 1s;
// A command that ends this soon after a signal is taken to have ended because of it.
constexpr auto kSignalMemory = 10s;
constexpr auto kForegroundCheck = 100ms;
constexpr std::chrono::milliseconds kRest(8);
constexpr int kReportsPerTurn = 64;

void PollUntil(std::vector<pollfd>& watched, Time until) {
  const int64_t left = std::chrono::ceil<std::chrono::milliseconds>(until - Clock::now()).count();
  poll(watched.data(), watched.size(), static_cast<int>(std::clamp<int64_t>(left, 0, INT_MAX)));
}

bool IsJobControl(int number) {
  return number == SIGTSTP || number == SIGCONT || number == SIGWINCH;
}

bool AsksToEnd(int number) {
  return number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
}

class Supervisor {
 public:
  Supervisor(Launched sentry, std::optional<Gate> gate, AuditLog& audit, Relay& relay,
             Signals& signals, Time deadline, Approvals* approvals, Residence* residence)
      : sentry_(std::move(sentry)),
        gate_(std::move(gate)),
        audit_(audit),
        relay_(relay),
        signals_(signals),
        deadline_(deadline),
        approvals_(approvals),
        residence_(residence) {}

  // The sandbox ends if `alarm` becomes readable.
  Outcome Run(int alarm) {
    alarm_ = alarm;
    while (!Step()) CheckClock();
    // Its last words may still be queued. Nobody is left to add to them.
    while (ReadReport()) {
    }
    // A descriptor in flight on the socket could hold one of the guest's pipes open.
    sentry_.control = OwnedFd();
    const Result<int> status = sentry_.process.Reap();
    if (approvals_ != nullptr) failure_.Update(approvals_->Close());
    relay_.StopInput();

    Outcome outcome = outcome_ ? *std::move(outcome_) : DiedSilently(status);
    if (timed_out_) outcome.kind = Outcome::Kind::kTimedOut;
    outcome.hurried = timed_out_ || EndedBySignal(outcome);
    if (!failure_.ok()) outcome.message = Cat(failure_.message());
    if (residence_ != nullptr) failure_.Update(residence_->Close(outcome));
    if (gate_) DrainGate(*gate_, outcome);
    if (!failure_.ok()) outcome = {.message = Cat(failure_.message()), .hurried = outcome.hurried};
    Drain(outcome);
    return outcome;
  }

 private:
  // Waits for something to happen, and deals with it. True once the sentry is gone.
  bool Step() {
    Terminal* terminal = relay_.terminal();
    Pump* screen = terminal != nullptr && !screen_ended_ ? terminal->output() : nullptr;
    const bool in_background = terminal != nullptr && terminal->WantsForeground();
    // The sentry's `ready` waits for the gate's, so that no guest starts beside a broken gate.
    const bool gate_pending = gate_ && !gate_->ready();
    const bool resting = Clock::now() < rest_until_;
    std::vector<pollfd> watched = {{gate_pending || resting ? -1 : sentry_.control.get(), POLLIN},
                                   {signals_.fd(), POLLIN},
                                   {screen != nullptr ? screen->done_fd() : -1, POLLIN},
                                   {sentry_.process.exit_fd(), POLLIN},
                                   {gate_ ? gate_->fd() : -1, POLLIN},
                                   {outcome_ ? -1 : alarm_, POLLIN}};
    if (approvals_ != nullptr)
      std::ranges::copy(approvals_->Watched(), std::back_inserter(watched));
    if (residence_ != nullptr) residence_->Watch(sentry_.control.get(), watched);
    PollUntil(watched, std::min({residence_ != nullptr ? residence_->wake_at() : kNever,
                                 timed_out_ || outcome_ ? kNever : deadline_, kill_at_,
                                 resting ? rest_until_ : kNever,
                                 approvals_ != nullptr ? approvals_->wake_at() : kNever,
                                 in_background ? Clock::now() + kForegroundCheck : kNever}));

    if (watched[0].revents != 0) ReadReports();
    if (const auto signal = watched[1].revents != 0 ? signals_.Next() : std::nullopt) {
      OnSignal(*signal);
    }
    if (watched[2].revents != 0) {
      screen_ended_ = true;
      // The caller's terminal has hung up, so the guest's does too.
      if (screen->Stop().write_error) terminal->Detach();
    }
    if (gate_ && watched[4].revents != 0) {
      Require(gate_->Step());
      // It ends by itself only when the sentry does.
      if (gate_->ended()) ExpectEnd();
    }
    if (watched[5].revents != 0) Abort({});
    if (in_background) terminal->Resume();
    if (approvals_ != nullptr) StepApprovals(*approvals_);
    if (residence_ != nullptr) {
      Require(residence_->Step(sentry_.control.get(), watched));
      if (residence_->ending() != Residence::Ending::kNone) Stop();
    }
    return watched[3].revents != 0;
  }

  void StepApprovals(Approvals& approvals) {
    for (const std::string& question :
         gate_ ? gate_->TakeQuestions() : std::vector<std::string>()) {
      Require(approvals.Take(Reporter::kGate, question));
    }
    Require(approvals.Step());
    for (const std::string& answer : approvals.TakeAnswers(Reporter::kSentry)) {
      wire::Command command;
      command.set_answer(answer);
      Send(command);
    }
    for (const std::string& answer : approvals.TakeAnswers(Reporter::kGate)) {
      if (gate_) Require(gate_->Tell(answer));
    }
  }

  void HidePrompt() {
    if (approvals_ != nullptr) approvals_->HidePrompt();
  }

  void Stop() {
    if (std::exchange(told_to_stop_, true)) return;
    wire::Command command;
    command.set_stop(true);
    Send(command);
    ExpectEnd();
  }

  void CheckClock() {
    const Time now = Clock::now();
    if (now >= deadline_ && !timed_out_ && !outcome_) {
      timed_out_ = true;
      Stop();
    }
    if (now >= kill_at_) {
      if (std::exchange(killed_, true)) sentry_.process.KillDescendants();
      sentry_.process.Kill();
      kill_at_ = now + kEndGrace;
    }
  }

  // Being woken for each exec's event would take a CPU from the guest. What waits in the socket is
  // as safe from the sentry's end as what has been read.
  void ReadReports() {
    for (int count = 0; count < kReportsPerTurn; ++count) {
      if (ReadReport()) continue;
      if (started_ && std::exchange(has_events_, false)) rest_until_ = Clock::now() + kRest;
      return;
    }
  }

  // False if there is no report to be had now.
  bool ReadReport() {
    if (!sentry_.control.valid()) return false;
    Result<Message> message =
        ReceiveMessage(sentry_.control.get(), wire::kMaxControlMessage, MSG_DONTWAIT);
    if (message.Is(EAGAIN)) return false;
    wire::Report report;
    if (message.Is(EPIPE)) {
      sentry_.control = OwnedFd();
      ExpectEnd();
    } else if (message.ok() && report.ParseFromString(message->bytes)) {
      OnReport(report, std::move(message->fd));
    } else {
      Abort({.message = "the sentry sent a malformed report"});
    }
    return true;
  }

  void OnReport(const wire::Report& report, OwnedFd fd) {
    has_events_ = report.has_audit() && residence_ == nullptr;
    if (report.has_audit()) return Require(audit_.RecordBatch(report.audit()));
    if (outcome_) return;
    if (report.has_question() && approvals_ != nullptr && started_) {
      return Require(approvals_->Take(Reporter::kSentry, report.question()));
    }
    if (residence_ != nullptr && started_ &&
        (report.has_spawned() || report.has_ended() || report.has_paused())) {
      return Require(residence_->Take(report, std::move(fd)));
    }
    if (report.has_ready() && !started_) return OnReady(std::move(fd));
    if (report.has_stopped() && started_) return OnStopped();
    if (report.has_failed()) return Conclude(OutcomeOf(report.failed()));
    if (report.has_exited() && (started_ || timed_out_))
      return Conclude(OutcomeOf(report.exited()));
    Abort({.message = "the sentry sent a report out of turn"});
  }

  void OnReady(OwnedFd master) {
    if (timed_out_) return;
    const absl::Status relaying = relay_.StartInput(std::move(master));
    if (!relaying.ok()) return Abort({.message = Cat(relaying.message())});
    started_ = true;
    wire::Command command;
    command.set_start(true);
    Send(command);
    if (residence_ != nullptr) Require(residence_->Open());
    malloc_trim(0);  // What planning took, while the guest starts.
  }

  // We stop with the command only where a person is there to continue us. Otherwise any guest
  // could hang the script that started it.
  void OnStopped() {
    command_stopped_ = true;
    Terminal* terminal = relay_.terminal();
    const bool interactive = terminal != nullptr && terminal->interactive();
    if (timed_out_ || !(std::exchange(stop_requested_, false) || interactive)) return;
    HidePrompt();
    if (terminal != nullptr) terminal->Suspend();
    signals_.StopSelf();
    Continue();
  }

  void Continue() {
    stop_requested_ = command_stopped_ = false;
    HidePrompt();
    if (relay_.terminal() != nullptr) relay_.terminal()->Resume();
    if (Clock::now() < deadline_) Forward(SIGCONT, /*whole_group=*/true);
  }

  void OnSignal(Signals::Signal signal) {
    if (residence_ != nullptr && started_) {
      if (AsksToEnd(signal.number)) residence_->AskToStop();
      return;
    }
    if (signal.number == SIGCONT) return Continue();
    if (signal.number == SIGWINCH) {
      if (relay_.terminal() != nullptr) relay_.terminal()->CopyWindowSize();
    } else if (signal.number == SIGTSTP) {
      if (!started_) return signals_.StopSelf();
      stop_requested_ = true;
      Forward(SIGTSTP, /*whole_group=*/true);
    } else {
      last_signal_ = signal.number;
      last_signal_time_ = Clock::now();
      if (!started_) return Abort({.kind = Outcome::Kind::kSignaled, .code = signal.number});
      Forward(signal.number, signal.from_terminal);
      // A stopped command would not act on it.
      if (command_stopped_ && AsksToEnd(signal.number)) Continue();
    }
  }

  void Forward(int number, bool whole_group) {
    if (!started_) return;
    wire::Command command;
    command.mutable_signal()->set_number(number);
    command.mutable_signal()->set_whole_group(whole_group);
    Send(command);
  }

  void Send(const wire::Command& command) {
    const Result<> sent =
        SendMessage(sentry_.control.get(), command.SerializeAsString(), -1, MSG_DONTWAIT);
    // Any other failure means that it is ending, which we hear of anyway.
    if (sent.Is(EAGAIN)) Abort({.message = "the sentry has stopped reading its commands"});
  }

  void ExpectEnd() { kill_at_ = std::min(kill_at_, Clock::now() + kEndGrace); }

  void Conclude(Outcome outcome) {
    if (!outcome_) outcome_ = std::move(outcome);
    ExpectEnd();
  }

  void Abort(Outcome outcome) {
    Conclude(std::move(outcome));
    sentry_.process.Kill();
    sentry_.control = OwnedFd();
  }

  // Ends the sandbox unless `status` is good.
  void Require(const absl::Status& status) {
    failure_.Update(status);
    if (!status.ok()) Abort({});
  }

  static Outcome DiedSilently(const Result<int>& status) {
    const std::string cause = status.ok() ? DescribeWaitStatus(*status) : "ended";
    return {.message = Cat("the sentry ", cause, " before the command had finished")};
  }

  bool EndedBySignal(const Outcome& outcome) const {
    if (outcome.kind == Outcome::Kind::kSignaled && outcome.code == last_signal_) return true;
    return AsksToEnd(last_signal_) && Clock::now() - last_signal_time_ < kSignalMemory;
  }

  // Waits for the gate to pass on the guest's last bytes.
  void DrainGate(Gate& gate, Outcome& outcome) {
    Time grace = Clock::now() + kDrainGrace;
    const auto drain_until = [&](Time limit) {
      while (!gate.ended() && Clock::now() < limit && Await(gate.fd(), limit, grace, outcome)) {
        failure_.Update(gate.Step());
      }
    };
    drain_until(Clock::now() + kEndGrace);
    // In raw mode, Ctrl-C would not end the wait.
    if (!gate.ended() && relay_.terminal() != nullptr) relay_.terminal()->Suspend();
    drain_until(Clock::now() + std::chrono::seconds(wire::kGateDrainSeconds));
    failure_.Update(gate.Finish());
  }

  // Waits for readers to take the output that is left.
  void Drain(Outcome& outcome) {
    Time grace = Clock::now() + kDrainGrace;
    for (std::vector<int> pending; !(pending = relay_.PendingOutputs()).empty();) {
      if (!Await(pending.front(), kNever, grace, outcome)) return;
    }
  }

  // One wait of a drain, for `fd` or until `wake`. If the timeout or a signal comes first, output
  // is lost, so that becomes the outcome, and only `grace` is left. False once that is over.
  bool Await(int fd, Time wake, Time& grace, Outcome& outcome) {
    const Time until = outcome.hurried ? grace : std::max(deadline_, grace);
    if (Clock::now() >= until) {
      if (!outcome.hurried) outcome = {.kind = Outcome::Kind::kTimedOut, .hurried = true};
      return false;
    }
    std::vector<pollfd> watched = {{signals_.fd(), POLLIN}, {fd, POLLIN}};
    PollUntil(watched, std::min(until, wake));
    const auto signal = watched[0].revents != 0 ? signals_.Next() : std::nullopt;
    if (!signal || outcome.hurried) return true;
    if (signal->number == SIGTSTP) signals_.StopSelf();
    if (IsJobControl(signal->number)) return true;
    outcome = {.kind = Outcome::Kind::kSignaled, .code = signal->number, .hurried = true};
    grace = Clock::now() + kDrainGrace;
    return true;
  }

  Launched sentry_;
  std::optional<Gate> gate_;
  AuditLog& audit_;
  Relay& relay_;
  Signals& signals_;
  const Time deadline_;
  Approvals* const approvals_;  // May be null, as may the next.
  Residence* const residence_;

  int alarm_ = -1;
  bool started_ = false;
  bool timed_out_ = false;
  bool told_to_stop_ = false;
  bool killed_ = false;
  bool screen_ended_ = false;
  bool command_stopped_ = false;
  bool stop_requested_ = false;  // We passed on a SIGTSTP, and have not stopped for it yet.
  int last_signal_ = 0;
  Time last_signal_time_;
  Time kill_at_ = kNever;
  bool has_events_ = false;  // The last report had.
  Time rest_until_;
  std::optional<Outcome> outcome_;  // The first word on it stands.
  absl::Status failure_;            // Of the gate or the log. Outranks `outcome_`.
};

absl::StatusOr<Outcome> LaunchAndSupervise(wire::Spec spec, const Supervision& supervision,
                                           AuditLog& audit, std::optional<GatePlan> plan) {
  constexpr std::string_view kWhat = "cannot prepare the sandbox";
  const std::unique_ptr<Signals> signals = TRY_STATUS(Explain(Signals::Capture(), kWhat));
  Time deadline = kNever;
  if (supervision.timeout) {
    deadline = Clock::now() + *supervision.timeout;
    // Else a guest could outlast the timeout by stopping its first process, and us with it.
    TRY_STATUS(Explain(signals->ContinueAfter(*supervision.timeout), kWhat));
  }

  const auto capture = TRY_STATUS(Explain(OutputCapture::Create(audit), kWhat));
  Quotas quotas(supervision.quotas, capture->failure_fd());
  Relay relay(supervision.streams, supervision.trace);
  if (!supervision.masker.empty()) relay.MaskWith(supervision.masker);
  SentryPipes pipes = TRY_STATUS(Explain(relay.Connect(spec), kWhat));
  relay.CaptureWith(*capture);
  relay.LimitWith(quotas);
  std::unique_ptr<Approvals> approvals;
  if (supervision.approvals) {
    approvals = TRY_STATUS(Approvals::Open(*supervision.approvals, audit, relay));
  }
  std::optional<Gate> gate;
  if (plan) gate.emplace(TRY_STATUS(Gate::Start(*std::move(plan), audit, pipes.gate)));
  if (gate) TRY_STATUS(gate->AddTrustTo(spec));
  Launched sentry =
      TRY_STATUS(Launch(supervision.sentry_program, std::move(spec), std::move(pipes)));
  TRY_STATUS(Explain(relay.StartOutput(), kWhat));
  quotas.StartWatching();
  Outcome outcome = Supervisor(std::move(sentry), std::move(gate), audit, relay, *signals, deadline,
                               approvals.get(), supervision.residence)
                        .Run(capture->failure_fd());

  // The guest's write to its pipe succeeded, so its own status does not tell of the loss.
  const absl::Status relayed = relay.Finish();
  TRY_STATUS(capture->Finish());
  // A failure that has words of its own is not the alarm's doing.
  if (const std::string passed = quotas.Finish(); !passed.empty() && outcome.message.empty()) {
    return Outcome{Outcome::Kind::kSignaled, SIGKILL, passed, outcome.stats, outcome.hurried};
  }
  if (!relayed.ok() &&
      (outcome.kind == Outcome::Kind::kExited || outcome.kind == Outcome::Kind::kSignaled)) {
    outcome.kind = Outcome::Kind::kFailed;
    outcome.message = Cat(relayed.message());
  }
  return outcome;
}

}  // namespace

Outcome Supervise(wire::Spec spec, const Supervision& supervision, AuditLog& audit,
                  std::optional<GatePlan> gate) {
  absl::StatusOr<Outcome> outcome =
      LaunchAndSupervise(std::move(spec), supervision, audit, std::move(gate));
  if (!outcome.ok()) return {.message = Cat(outcome.status().message())};
  outcome->message = supervision.masker.Mask(outcome->message);
  return *std::move(outcome);
}

}  // namespace picket::sandbox
