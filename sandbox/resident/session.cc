#include "sandbox/resident/session.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "absl/time/time.h"
#include "base/status.h"
#include "base/strings.h"
#include "policy/limits.h"
#include "sandbox/pipe.h"
#include "sandbox/pump.h"
#include "sandbox/resident/link.h"

namespace picket::sandbox {
namespace {

using StreamKind = wire::Reply::Output;

constexpr size_t kSessionPiece = size_t{64} * 1024;
// All that the largest pipe can hold. More is from a process that the command left behind.
constexpr int kLastPieces = 16;
constexpr size_t kMaxWatchers = 4;
constexpr std::chrono::seconds kCancelGrace(2);

const char* LogNameOf(StreamKind::Stream kind, bool one_output) {
  if (kind == StreamKind::TERMINAL) return "terminal";
  if (one_output) return "both";
  return kind == StreamKind::STDOUT ? "stdout" : "stderr";
}

Result<> StopBlocking(const OwnedFd& fd) { return Succeeded(fcntl(fd.get(), F_SETFL, O_NONBLOCK)); }

}  // namespace

void Session::AddStream(StreamKind::Stream kind, OwnedFd fd) {
  using Style = policy::MaskingStream::Style;
  const Style style = request_.masking() == wire::RunRequest::STARS ? Style::kStars : Style::kNamed;
  streams_.push_back({kind, std::move(fd), policy::MaskingStream(audit_.masker(), style)});
}

Result<std::vector<OwnedFd>> Session::MakeStreams() {
  if (request_.has_terminal()) return std::vector<OwnedFd>();
  std::vector<OwnedFd> theirs(1);
  if (request_.input()) {
    Pipe pipe = TRY(MakePipe());
    TRY(StopBlocking(pipe.writer));
    theirs[0] = std::move(pipe.reader);
    input_ = std::move(pipe.writer);
  }
  for (const StreamKind::Stream kind : {StreamKind::STDOUT, StreamKind::STDERR}) {
    if (kind == StreamKind::STDERR && request_.one_output()) {
      theirs.push_back(TRY(Duplicate(theirs[1].get())));
      break;
    }
    Pipe pipe = TRY(MakePipe());
    TRY(StopBlocking(pipe.reader));
    theirs.push_back(std::move(pipe.writer));
    AddStream(kind, std::move(pipe.reader));
  }
  return theirs;
}

absl::Status Session::AddWatcher(OwnedFd& caller) {
  if (watchers_.size() == kMaxWatchers) {
    return absl::ResourceExhaustedError(Cat("the command already has ", kMaxWatchers, " watchers"));
  }
  if (running()) {
    wire::Reply reply;
    reply.set_pid(pid_);
    SendReply(caller.get(), reply);
  }
  watchers_.push_back({std::move(caller)});
  return absl::OkStatus();
}

absl::Status Session::OnSpawned(uint32_t pid, OwnedFd master) {
  constexpr std::string_view kWhat = "cannot relay a command's output";
  if (pid_ != 0 || ended_) return absl::InternalError("the sentry sent a report out of turn");
  pid_ = pid;
  if (request_.has_terminal()) {
    unsigned number = 0;
    if (isatty(master.get()) == 0 || ioctl(master.get(), TIOCGPTN, &number) != 0) {
      return absl::InternalError("the sentry did not send the master of a terminal");
    }
    const winsize size{static_cast<uint16_t>(request_.terminal().rows()),
                       static_cast<uint16_t>(request_.terminal().columns())};
    ioctl(master.get(), TIOCSWINSZ, &size);
    TRY_STATUS(Explain(StopBlocking(master), kWhat));
    input_ = TRY_STATUS(Explain(Duplicate(master.get()), kWhat));
    AddStream(StreamKind::TERMINAL, std::move(master));
  }
  if (!request_.helper()) {
    capture_ = TRY_STATUS(Explain(OutputCapture::Create(audit_, pid), kWhat));
    for (Stream& stream : streams_) {
      stream.tap = capture_->AddStream(LogNameOf(stream.kind, request_.one_output()));
    }
  }
  if (request_.timeout() > 0 && !cancelled_) {
    deadline_ = Clock::now() + std::chrono::nanoseconds(request_.timeout());
  }
  wire::Reply reply;
  reply.set_pid(pid);
  for (const Watcher& watcher : watchers_) SendReply(watcher.socket.get(), reply, input_.get());
  if (!request_.detachable()) CloseInput();
  return absl::OkStatus();
}

void Session::OnEnded(Outcome outcome) {
  if (ended_) return;
  for (Stream& stream : streams_) {
    for (int piece = 0; piece < kLastPieces && running() && ReadSome(stream); ++piece) {
    }
    // What is held back at a cut may be a secret's start.
    const std::string rest = stream.masking.Finish();
    Forward(stream, killed_for_ ? audit_.masker().MaskCut(rest) : rest);
  }
  if (killed_for_) outcome = *killed_for_;
  if (cancelled_) signal_(SIGKILL);
  if (request_.has_terminal() || pid_ == 0) streams_.clear();
  CloseInput();
  wire::Reply reply;
  wire::Reply::Ended& end = *reply.mutable_ended();
  end.set_status(ExitStatus(outcome));
  if (outcome.kind == Outcome::Kind::kSignaled) end.set_signal(outcome.code);
  end.set_timed_out(outcome.kind == Outcome::Kind::kTimedOut);
  end.set_message(audit_.masker().Mask(outcome.message));
  Tell(reply);
  ended_ = true;
}

bool Session::ReadSome(Stream& stream) {
  if (!stream.fd.valid()) return false;
  std::string piece(kSessionPiece, '\0');
  const ssize_t size = read(stream.fd.get(), piece.data(), piece.size());
  if (size < 0 && errno == EAGAIN) return false;
  if (size <= 0) {
    stream.fd = OwnedFd();
    return false;
  }
  piece.resize(size);
  output_ += size;
  if (const int64_t most = request_.max_output(); most > 0 && output_ > most) {
    piece.resize(std::max<int64_t>(size - (output_ - most), 0));
    Kill({Outcome::Kind::kSignaled, SIGKILL,
          "the command passed its output limit of " + policy::FormatBytes(most)});
  }
  if (stream.tap) stream.tap(piece);
  const bool masks = !audit_.masker().empty() && request_.masking() != wire::RunRequest::NONE;
  if (!ended_) Forward(stream, masks ? stream.masking.Feed(piece) : std::move(piece));
  return true;
}

void Session::Forward(const Stream& stream, std::string text) {
  if (text.empty()) return;
  wire::Reply reply;
  reply.mutable_output()->set_stream(stream.kind);
  reply.mutable_output()->set_data(std::move(text));
  Tell(reply);
}

void Session::Tell(const wire::Reply& reply) {
  for (Watcher& watcher : watchers_) watcher.unsent.push_back(reply.SerializeAsString());
}

void Session::Kill(Outcome why) {
  deadline_ = Clock::time_point::max();
  if (killed_for_) return;
  killed_for_ = std::move(why);
  signal_(SIGKILL);
}

bool Session::Serve(Watcher& watcher, bool has_input) {
  if (has_input) {
    const Result<Message> packet = ReceivePacket(watcher.socket.get());
    if (!packet.ok() && !packet.Is(EAGAIN)) return false;
    if (wire::Call call; packet.ok() && call.ParseFromString(packet->bytes) && call.has_cancel()) {
      signal_(ended_ ? SIGKILL : call.cancel());
      cancelled_ = true;
      deadline_ = std::min(deadline_, Clock::now() + kCancelGrace);
    }
  }
  for (; !watcher.unsent.empty(); watcher.unsent.pop_front()) {
    const Result<> sent = SendPacket(watcher.socket.get(), watcher.unsent.front());
    if (!sent.ok()) return sent.Is(EAGAIN);
  }
  return !ended_;
}

void Session::Watch(std::vector<pollfd>& watched) const {
  bool held_up = pid_ == 0;
  for (const Watcher& watcher : watchers_) {
    const short events = watcher.unsent.empty() ? POLLIN : POLLIN | POLLOUT;
    watched.push_back({watcher.socket.get(), events});
    held_up |= !watcher.unsent.empty();
  }
  if (held_up) return;
  for (const Stream& stream : streams_) watched.push_back({stream.fd.get(), POLLIN});
}

absl::Status Session::Step(const ReadyEvents& ready) {
  bool has_read = false;
  for (Stream& stream : streams_) {
    if (pid_ != 0 && ready.contains(stream.fd.get())) has_read |= ReadSome(stream);
  }
  if (ended_) streams_.remove_if([](const Stream& stream) { return !stream.fd.valid(); });
  watchers_.remove_if(
      [&](Watcher& watcher) { return !Serve(watcher, ready.contains(watcher.socket.get())); });
  const bool abandoned = watchers_.empty() && !request_.detachable();
  if (!ended_ && (abandoned || Clock::now() >= deadline_)) {
    const absl::Duration limit = absl::Nanoseconds(request_.timeout());
    Kill(abandoned || cancelled_ ? Outcome{Outcome::Kind::kSignaled, SIGKILL}
                                 : Outcome{Outcome::Kind::kTimedOut, 0,
                                           "timed out after " + absl::FormatDuration(limit)});
  }
  if (has_read && capture_ && PollOne(capture_->failure_fd(), POLLIN, 0) != 0) return Finish();
  return absl::OkStatus();
}

absl::Status Session::Finish() {
  for (Watcher& watcher : watchers_) Serve(watcher, false);
  watchers_.clear();
  streams_.clear();
  const std::unique_ptr<OutputCapture> capture = std::move(capture_);
  return capture ? capture->Finish() : absl::OkStatus();
}

}  // namespace picket::sandbox
