#include "runsc-shim/shim/streams.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <csignal>

#include "base/message.h"
#include "base/status.h"
#include "base/strings.h"
#include "runsc-shim/shim/host.h"

namespace picket::shim {
namespace {

// How long a reader may take nothing before we stop waiting for it.
constexpr absl::Duration kPatienceAtExit = absl::Seconds(2);
constexpr absl::Duration kPatienceAtClose = absl::Seconds(10);
constexpr absl::Duration kPatienceForTerminal = absl::Seconds(10);

Result<> MakeOwnedPipe(const StreamOwner& owner, OwnedFd& reader, OwnedFd& writer) {
  Pipe pipe = TRY(MakePipe());
  if (owner.uid != 0 || owner.gid != 0) {
    TRY(Succeeded(fchown(pipe.reader.get(), owner.uid, owner.gid)));
  }
  reader = std::move(pipe.reader);
  writer = std::move(pipe.writer);
  return Ok{};
}

Result<OwnedFd> ListenIn(const std::string& directory, const std::string& name) {
  const OwnedFd place = TRY(OpenAt(AT_FDCWD, directory, O_PATH | O_DIRECTORY));
  return Listen(Cat("/proc/self/fd/", place.get(), "/", name));
}

Result<OwnedFd> ReceiveTerminal(int listener) {
  if (!AwaitReadable(listener, kPatienceForTerminal)) return Errno{ETIMEDOUT};
  const OwnedFd sender = TRY(Own(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC)));
  if (!AwaitReadable(sender.get(), kPatienceForTerminal)) return Errno{ETIMEDOUT};
  Message message = TRY(ReceiveMessage(sender.get(), PATH_MAX));
  if (isatty(message.fd.get()) == 0) return Errno{ENOTTY};
  return std::move(message.fd);
}

}  // namespace

absl::StatusOr<std::shared_ptr<Child>> Streams::Launch(Launcher launch) {
  absl::StatusOr<std::shared_ptr<Child>> child = TryLaunch(launch);
  if (!child.ok()) Close();
  return child;
}

absl::StatusOr<std::shared_ptr<Child>> Streams::TryLaunch(Launcher launch) {
  // A terminal has one stream of output, but a client may wait for the end of both. Others name a
  // FIFO for errors and never make it.
  const bool unmade =
      names_.terminal && names_.errors.starts_with('/') && access(names_.errors.c_str(), F_OK) != 0;
  Sinks sinks = TRY_STATUS(
      OpenSinks(reaper_, names_.output, unmade ? "" : names_.errors, owner_.name_space, owner_.id));
  mu_.Lock();
  logger_ = sinks.logger;
  mu_.Unlock();

  OurEnds ours;
  ProcessEnds theirs;
  TRY_STATUS(Explain(MakeEnds(sinks, ours, theirs), "cannot make the process's streams"));
  absl::StatusOr<std::shared_ptr<Child>> launched = launch(theirs);
  if (names_.terminal) unlink(Cat(owner_.bundle, "/", theirs.console_socket).c_str());
  std::shared_ptr<Child> child = TRY_STATUS(std::move(launched));

  const Result<> started = StartOutput(std::move(ours), sinks);
  if (started.ok()) return child;
  reaper_.Signal(*child, SIGKILL).IgnoreError();
  return ErrnoStatus(started.error(), "cannot connect the process's streams");
}

Result<> Streams::MakeEnds(const Sinks& sinks, OurEnds& ours, ProcessEnds& theirs) const {
  if (names_.terminal) {
    static std::atomic<uint64_t> sockets = 0;
    theirs.console_socket = Cat("picket-console-", ++sockets);
    ours.console_listener = TRY(ListenIn(owner_.bundle, theirs.console_socket));
    return Ok{};
  }
  if (!names_.input.empty()) TRY(MakeOwnedPipe(owner_, theirs.input, ours.input));
  if (sinks.output.valid()) TRY(MakeOwnedPipe(owner_, ours.output, theirs.output));
  if (sinks.errors.valid()) TRY(MakeOwnedPipe(owner_, ours.errors, theirs.errors));
  return Ok{};
}

Result<> Streams::TakeTerminal(OurEnds& ours) {
  OwnedFd terminal = TRY(ReceiveTerminal(ours.console_listener.get()));
  ours.input = TRY(Duplicate(terminal.get()));
  ours.output = TRY(Duplicate(terminal.get()));
  const absl::MutexLock lock(&mu_);
  terminal_ = std::move(terminal);
  terminal_peer_ = OwnedFd(ioctl(terminal_.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
  return size_ ? Succeeded(ioctl(terminal_.get(), TIOCSWINSZ, &*size_)) : Ok{};
}

Result<> Streams::StartOutput(OurEnds ours, Sinks& sinks) {
  if (names_.terminal) {
    TRY(TakeTerminal(ours));
    // A terminal that nobody reads would stop its writer.
    if (!sinks.output.valid()) sinks.output = TRY(OpenAt(AT_FDCWD, "/dev/null", O_WRONLY));
  }
  const absl::MutexLock lock(&mu_);
  input_sink_ = std::move(ours.input);
  output_keepers_ = std::move(sinks.keepers);
  for (auto [source, sink] :
       {std::pair(&ours.output, &sinks.output), std::pair(&ours.errors, &sinks.errors)}) {
    if (!source->valid()) continue;
    outputs_.push_back(TRY(Pump::Start(std::move(*source), std::move(*sink))));
  }
  return Ok{};
}

absl::Status Streams::StartInput() {
  const absl::MutexLock lock(&mu_);
  if (names_.input.empty() || !input_sink_.valid()) return absl::OkStatus();
  const std::string path = TRY_STATUS(ParseStreamUri(names_.input)).path;
  const auto open = [&](int access) {
    return Explain(OpenAt(AT_FDCWD, path, access | O_NONBLOCK | O_NOCTTY), "cannot open " + path);
  };
  OwnedFd source = TRY_STATUS(open(O_RDONLY));
  if (!input_closed_) input_keeper_ = TRY_STATUS(open(O_WRONLY));
  input_ = TRY_STATUS(
      Explain(Pump::Start(std::move(source), std::move(input_sink_)), "cannot copy " + path));
  return absl::OkStatus();
}

void Streams::CloseInput() {
  const absl::MutexLock lock(&mu_);
  input_closed_ = true;
  input_keeper_ = {};
}

absl::Status Streams::Resize(winsize size) {
  const absl::MutexLock lock(&mu_);
  size_ = size;
  if (!terminal_.valid()) return absl::OkStatus();
  return Explain(Succeeded(ioctl(terminal_.get(), TIOCSWINSZ, &size)), "cannot resize the terminal")
      .status();
}

void Streams::CatchUp(absl::Duration patience, Pump::Then then) {
  mu_.Lock();
  const std::vector<std::shared_ptr<Pump>> outputs = outputs_;
  mu_.Unlock();
  for (const std::shared_ptr<Pump>& output : outputs) output->CatchUp(patience, then);
}

void Streams::Drain() {
  CatchUp(kPatienceAtExit, names_.terminal ? Pump::Then::kEnd : Pump::Then::kGoOn);
}

void Streams::Close() {
  mu_.Lock();
  output_keepers_.clear();  // Now a FIFO without a reader holds nobody up.
  mu_.Unlock();
  CatchUp(kPatienceAtClose, Pump::Then::kEnd);

  mu_.Lock();
  outputs_.clear();
  input_.reset();
  for (OwnedFd* fd : {&input_sink_, &input_keeper_, &terminal_, &terminal_peer_}) *fd = {};
  const std::shared_ptr<Child> logger = std::move(logger_);
  mu_.Unlock();
  if (logger) StopLogger(reaper_, *logger);
}

}  // namespace picket::shim
