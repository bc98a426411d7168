#include "sandbox/relay.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/audit_output.h"
#include "sandbox/line_filter.h"
#include "sandbox/pipe.h"
#include "sandbox/quotas.h"

namespace picket::sandbox {
namespace {

constexpr size_t kMaxDiagnostics = size_t{64} * 1024;

bool IsSameDestination(int one, int other) {
  struct stat first {};
  struct stat second {};
  return fstat(one, &first) == 0 && fstat(other, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino &&
         (fcntl(one, F_GETFL) & O_ACCMODE) == (fcntl(other, F_GETFL) & O_ACCMODE);
}

// The trace shows only the first bytes of a buffer, as in "text"..., and those may begin a secret.
void MaskCutStrings(const policy::Masker& masker, Pump::Options& trace) {
  trace.filter = [&masker, lines = std::move(trace.filter)](std::string_view piece) {
    constexpr absl::string_view kCut = "\"...";
    std::vector<std::string> parts = absl::StrSplit(lines(piece), kCut);
    for (size_t i = 0; i + 1 < parts.size(); ++i) parts[i] = masker.MaskCut(parts[i]);
    return absl::StrJoin(parts, kCut);
  };
}

}  // namespace

Relay::Relay(const StandardStreams& streams, std::optional<int> trace)
    : streams_(streams), trace_(trace), terminal_(Terminal::Find(streams)) {}

void Relay::MaskWith(const policy::Masker& masker) {
  masker_ = &masker;
  if (terminal_ != nullptr) terminal_->MaskWith(masker);
}

Result<SentryPipes> Relay::Connect(wire::Spec& spec) {
  SentryPipes pipes;
  TRY(ConnectStreams(pipes));
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (OnTerminal(stream)) spec.add_terminal_streams(stream);
  }

  const int errors = streams_[STDERR_FILENO];
  pipes.diagnostics = TRY(AddOutput("standard error", errors));
  outputs_.back().options.filter =
      LineFilter({.prefix = "picket: ", .newline = NewlineFor(errors), .limit = kMaxDiagnostics});

  spec.set_trace(trace_.has_value());
  if (trace_) {
    pipes.trace = TRY(AddOutput("the trace", *trace_));
    outputs_.back().options.filter = LineFilter({.newline = NewlineFor(*trace_)});
    if (masker_ != nullptr) MaskCutStrings(*masker_, outputs_.back().options);
  }
  return pipes;
}

Result<> Relay::ConnectStreams(SentryPipes& pipes) {
  auto& [input, output, errors] = pipes.streams;
  if (!OnTerminal(STDIN_FILENO)) {
    Pipe pipe = TRY(MakePipe());
    input = TRY(Duplicate(pipe.reader.get()));
    input_reader_ = std::move(pipe.reader);
    input_writer_ = std::move(pipe.writer);
  }
  if (!OnTerminal(STDOUT_FILENO)) {
    output = TRY(AddOutput("standard output", streams_[STDOUT_FILENO]));
    guest_streams_.emplace_back("stdout");
  }
  if (!OnTerminal(STDERR_FILENO)) {
    // Two pipes would lose the order between them.
    const bool shared =
        output.valid() && IsSameDestination(streams_[STDOUT_FILENO], streams_[STDERR_FILENO]);
    errors = TRY(shared ? Duplicate(output.get())
                        : AddOutput("standard error", streams_[STDERR_FILENO]));
    if (shared) guest_streams_.pop_back();
    guest_streams_.emplace_back(shared ? "both" : "stderr");
  }
  return Ok{};
}

Result<OwnedFd> Relay::AddOutput(std::string_view name, int destination) {
  Pipe pipe = TRY(MakePipe());
  OwnedFd copy = TRY(Duplicate(destination));
  outputs_.push_back(
      {name, {.from = std::move(pipe.reader), .to = std::move(copy), .masker = masker_}});
  struct stat info {};
  outputs_.back().to_file = fstat(destination, &info) == 0 && S_ISREG(info.st_mode);
  return std::move(pipe.writer);
}

// A raw terminal does not add the carriage return.
std::string Relay::NewlineFor(int destination) const {
  const bool raw = terminal_ != nullptr && terminal_->interactive() && isatty(destination) != 0;
  return raw ? "\r\n" : "\n";
}

void Relay::CaptureWith(OutputCapture& capture) {
  for (size_t i = 0; i < guest_streams_.size(); ++i) {
    outputs_[i].options.tap = capture.AddStream(guest_streams_[i]);
  }
  if (terminal_ != nullptr) terminal_->TapOutput(capture.AddStream("terminal"));
}

void Relay::LimitWith(Quotas& quotas) {
  const auto admit = [&quotas](std::string_view piece) { return quotas.Admit(piece); };
  for (size_t i = 0; i < guest_streams_.size(); ++i) outputs_[i].options.admit = admit;
  if (terminal_ != nullptr) terminal_->LimitOutput(admit);
}

Result<> Relay::StartOutput() {
  for (Output& output : outputs_) output.pump = TRY(Pump::Start(std::move(output.options)));
  return Ok{};
}

absl::Status Relay::StartInput(OwnedFd master) {
  if (terminal_ != nullptr) TRY_STATUS(terminal_->Attach(std::move(master)));
  if (!input_writer_.valid()) return absl::OkStatus();
  constexpr std::string_view kWhat = "cannot relay standard input";
  OwnedFd source = TRY_STATUS(Explain(Duplicate(streams_[STDIN_FILENO]), kWhat));
  input_ = TRY_STATUS(
      Explain(Pump::Start({.from = std::move(source), .to = std::move(input_writer_)}), kWhat));
  return absl::OkStatus();
}

void Relay::Hold(bool held) {
  if (terminal_ != nullptr) terminal_->Hold(held);
  for (const Output& output : outputs_) {
    if (output.pump != nullptr && !output.to_file) output.pump->Hold(held);
  }
}

void Relay::StopInput() {
  if (terminal_ != nullptr) terminal_->StopInput();
  if (input_ == nullptr) return;
  const Pump::Summary summary = input_->Stop();
  input_.reset();
  // The guest took the failure for the end of its input. An input that never gave a byte (closed,
  // or a directory) is left to pass for an empty one, since the guest may not have wanted any.
  if (summary.read_error && summary.read > 0) {
    input_status_ = ErrnoStatus(*summary.read_error, "cannot read standard input");
  }

  int in_pipe = 0;
  if (ioctl(input_reader_.get(), FIONREAD, &in_pipe) != 0) return;
  // The guest can write into the pipe too, but that must not take us back past where we began.
  const uint64_t taken = summary.written - std::min<uint64_t>(in_pipe, summary.written);
  const auto unread = static_cast<off_t>(summary.read - taken);
  if (unread > 0) lseek(streams_[STDIN_FILENO], -unread, SEEK_CUR);
}

std::vector<int> Relay::PendingOutputs() const {
  std::vector<int> pending;
  const auto add = [&](const Pump* pump) {
    if (pump != nullptr && !pump->done()) pending.push_back(pump->done_fd());
  };
  for (const Output& output : outputs_) add(output.pump.get());
  if (terminal_ != nullptr) add(terminal_->output());
  return pending;
}

absl::Status Relay::Finish() {
  StopInput();
  if (terminal_ != nullptr) terminal_->Detach();
  absl::Status status = input_status_;
  for (const Output& output : outputs_) {
    if (output.pump == nullptr) continue;
    const std::optional<Errno> error = output.pump->Stop().write_error;
    if (!error || error == Errno{EPIPE} || error == Errno{ECONNRESET}) continue;
    status.Update(ErrnoStatus(*error, Cat("cannot write to ", output.name)));
  }
  return status;
}

}  // namespace picket::sandbox
