#include "sandbox/sentry/control.h"

#include <unistd.h>

#include <csignal>

#include "base/message.h"
#include "base/status.h"
#include "base/strings.h"
#include "sentry/command_guard.h"
#include "sentry/evidence.h"
#include "sentry/kernel.h"
#include "wire/launch.h"

namespace picket::sandbox {
namespace {

constexpr size_t kMaxCommand = 256;

Result<> Send(const wire::Report& report, int fd = -1) {
  return SendMessage(wire::kControlFd, report.SerializeAsString(), fd);
}

std::string Abridged(const absl::Status& status) { return Cat(status.message().substr(0, 8192)); }

}  // namespace

ReceivedCommand ReceiveCommand() {
  Result<Message> message = ReceiveMessage(wire::kControlFd, kMaxCommand);
  if (message.Is(EMFILE)) {
    ReportFailure(wire::Report::Failed::SETUP,
                  ErrnoStatus(message.error(), "the sentry cannot take a command"));
  }
  wire::Command command;
  if (!message.ok() || !command.ParseFromString(message->bytes)) _exit(1);
  return {std::move(command), std::move(message->fd)};
}

Result<> AwaitStart(int terminal_master) {
  wire::Report ready;
  ready.set_ready(true);
  TRY(Send(ready, terminal_master));
  if (!ReceiveCommand().command.has_start()) return Errno{ECANCELED};
  return Ok{};
}

void ServeCommand(sentry::Kernel& kernel) {
  const wire::Command command = ReceiveCommand().command;
  const sentry::Kernel::Lock lock(kernel);
  if (command.has_stop()) ReportExit(kernel, SIGKILL);
  if (command.has_answer()) kernel.config().commands->OnAnswer(kernel, command.answer());
  if (command.has_signal()) {
    kernel.SignalCommand(command.signal().number(), command.signal().whole_group());
  }
}

void ReportEvents(const std::string& batch) {
  wire::Report report;
  report.set_audit(batch);
  if (!Send(report).ok()) _exit(1);
}

void ReportQuestion(const std::string& question) {
  wire::Report report;
  report.set_question(question);
  if (!Send(report).ok()) _exit(1);
}

void ReportStopped(int signal) {
  wire::Report report;
  report.set_stopped(signal);
  Send(report).IgnoreError();  // If the monitor has gone, ServeCommand finds out.
}

wire::Report::Failed::Cause CauseOf(const absl::Status& status) {
  using Failed = wire::Report::Failed;
  if (absl::IsNotFound(status)) return Failed::NOT_FOUND;
  return absl::IsPermissionDenied(status) ? Failed::NOT_EXECUTABLE : Failed::SETUP;
}

void ReportPaused() {
  wire::Report report;
  report.set_paused(true);
  Send(report).IgnoreError();
}

void ReportSpawned(uint64_t process, const absl::Status& status, pid_t pid, int terminal_master) {
  wire::Report report;
  report.mutable_spawned()->set_process(process);
  report.mutable_spawned()->set_error(Abridged(status));
  report.mutable_spawned()->set_cause(CauseOf(status));
  report.mutable_spawned()->set_pid(pid);
  Send(report, terminal_master).IgnoreError();
}

void ReportEnded(uint64_t process, int wait_status) {
  wire::Report report;
  report.mutable_ended()->set_process(process);
  report.mutable_ended()->set_wait_status(wait_status);
  Send(report).IgnoreError();
}

void ReportExit(sentry::Kernel& kernel, int wait_status) {
  kernel.evidence().Finish();
  wire::Report report;
  report.mutable_exited()->set_wait_status(wait_status);
  for (const auto& [name, stats] : kernel.observer().stats()) {
    wire::Report::CallStats& row = *report.mutable_exited()->add_stats();
    row.set_name(std::string(name));
    row.set_calls(stats.calls);
    row.set_errors(stats.errors);
    row.set_nanoseconds(absl::ToInt64Nanoseconds(stats.time));
  }
  // With the lock held, no change to a layer is half made.
  _exit(Send(report).ok() ? 0 : 1);
}

void ReportFailure(wire::Report::Failed::Cause cause, const absl::Status& status) {
  wire::Report report;
  report.mutable_failed()->set_cause(cause);
  report.mutable_failed()->set_message(Abridged(status));
  Send(report).IgnoreError();
  _exit(1);
}

}  // namespace picket::sandbox
