#include "runsc-shim/monitor/server.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

#include "base/status.h"
#include "base/strings.h"
#include "wire/launch.h"

namespace picket::oci {
namespace {

// Past this, more wait in the listener's queue.
constexpr size_t kMaxClients = 1024;
// The gate ends by itself within wire::kGateDrainSeconds.
constexpr int kSilentGateMilliseconds = 40'000;
constexpr size_t kMaxLastWords = 1024;

void Reply(int socket, const wire::Report& report, int fd = -1) {
  // A client that cannot take it has gone, which we hear of anyway.
  SendMessage(socket, report.SerializeAsString(), fd, MSG_DONTWAIT).IgnoreError();
}

std::string LastWords(int pipe) {
  std::string text(kMaxLastWords, '\0');
  text.resize(std::max<ssize_t>(read(pipe, text.data(), text.size()), 0));
  return text.empty() ? "" : ": " + text;
}

}  // namespace

absl::StatusOr<OwnedFd> Server::SpawnFirst(const wire::Process& process,
                                           std::vector<OwnedFd> descriptors) {
  Spawn(0, std::move(descriptors),
        TRY_STATUS(Explain(MemoryFile(process.SerializeAsString()), "process")));
  while (!outcome_ && !(first_spawned_ && gate_.ready())) Step();
  if (!outcome_) return *std::move(first_spawned_);
  if (!outcome_->ok()) return outcome_->status();
  return absl::AbortedError(Cat("the container ", sandbox::DescribeWaitStatus(**outcome_),
                                " while it was being made; its memory limit may be too low"));
}

absl::StatusOr<int> Server::Run(OwnedFd listener) {
  listener_ = std::move(listener);
  while (!sentry_gone_ || !(gate_.ended() || killed_)) Step();
  TRY_STATUS(gate_.Finish());
  return *outcome_;
}

void Server::Step() {
  enum { kControl, kSentryExit, kGate, kSignals, kListener, kFirstClient };
  const auto control_events = static_cast<int16_t>(POLLIN | (unsent_.empty() ? 0 : POLLOUT));
  std::vector<pollfd> watched = {{sentry_.control.get(), control_events},
                                 {sentry_gone_ ? -1 : sentry_.process.exit_fd(), POLLIN},
                                 {gate_.fd(), POLLIN},
                                 {signals_.fd(), POLLIN},
                                 {clients_.size() < kMaxClients ? listener_.get() : -1, POLLIN}};
  for (const Connection& client : clients_) watched.push_back({client.socket.get(), POLLIN});
  if (poll(watched.data(), watched.size(), sentry_gone_ ? kSilentGateMilliseconds : -1) == 0) {
    killed_ = true;
  }

  if (watched[kControl].revents != 0) {
    Flush();
    ReadReport();
  }
  if (watched[kGate].revents != 0) {
    if (absl::Status stepped = gate_.Step(); !stepped.ok()) End(std::move(stepped));
  }
  if (watched[kSignals].revents != 0) {
    while (const std::optional<int> number = signals_.Next()) Signal(0, *number);
  }
  auto events = watched.begin() + kFirstClient;
  clients_.remove_if([&](Connection& client) { return events++->revents != 0 && !Serve(client); });
  if (watched[kListener].revents != 0) Accept();
  if (watched[kSentryExit].revents != 0) OnSentryGone();
}

void Server::Accept() {
  OwnedFd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (socket.valid()) clients_.push_back({std::move(socket)});
}

bool Server::Serve(Connection& client) {
  Result<Message> message =
      ReceiveMessage(client.socket.get(), wire::kMaxControlMessage, MSG_DONTWAIT);
  if (message.Is(EAGAIN)) return true;
  wire::Command command;
  if (!message.ok() || !command.ParseFromString(message->bytes)) {
    if (client.process) Signal(*client.process, SIGKILL);
    return false;
  }
  if (command.has_signal()) {
    Signal(client.process.value_or(0), command.signal().number(), command.signal().everyone());
    return true;
  }
  if (sentry_gone_ || client.process) return false;
  if (command.has_start()) {
    Start(client);
  } else if (command.has_next_descriptor()) {
    client.descriptors.push_back(std::move(message->fd));
  } else if (command.has_spawn()) {
    client.process = ++last_process_;
    Spawn(last_process_, std::move(client.descriptors), std::move(message->fd));
  } else {
    return false;  // From a later release.
  }
  return true;
}

void Server::Start(Connection& client) {
  wire::Report report;
  if (const absl::Status prepared = PrepareToRun(); prepared.ok()) {
    wire::Command command;
    command.set_start(true);
    Tell(command);
    report.set_ready(true);
  } else {
    report.mutable_failed()->set_message(Cat(prepared.message()));
  }
  Reply(client.socket.get(), report);
}

// Not earlier, since Docker gives a container its interface between `create` and `start`.
absl::Status Server::PrepareToRun() {
  const sandbox::UplinkChoice uplink = TRY_STATUS(uplink_.CarryOut(gate_));
  Result<> marked = container_.SetInterface(uplink.interface);
  if (marked.ok()) marked = container_.Mark(Phase::kRunning);
  return Explain(marked, "cannot mark the container as started").status();
}

void Server::Spawn(uint64_t id, std::vector<OwnedFd> descriptors, OwnedFd file) {
  wire::Command command;
  command.set_next_descriptor(true);
  for (OwnedFd& fd : descriptors) Tell(command, std::move(fd));
  command.set_spawn(id);
  Tell(command, std::move(file));
}

void Server::Signal(uint64_t process, int number, bool everyone) {
  // This needs no help from a sentry that may be busy or taken over.
  if (number == SIGKILL && (process == 0 || everyone)) {
    killed_ = true;
    return End(SIGKILL);
  }
  wire::Command command;
  command.mutable_signal()->set_number(number);
  command.mutable_signal()->set_process(process);
  command.mutable_signal()->set_everyone(everyone);
  Tell(command);
}

void Server::Tell(const wire::Command& command, OwnedFd fd) {
  unsent_.push_back({command.SerializeAsString(), std::move(fd)});
  Flush();
}

void Server::Flush() {
  // Any other failure means that the sentry is ending.
  while (!unsent_.empty() && !SendMessage(sentry_.control.get(), unsent_.front().bytes,
                                          unsent_.front().fd.get(), MSG_DONTWAIT)
                                  .Is(EAGAIN)) {
    unsent_.pop_front();
  }
}

bool Server::ReadReport() {
  if (!sentry_.control.valid()) return false;
  Result<Message> message =
      ReceiveMessage(sentry_.control.get(), wire::kMaxControlMessage, MSG_DONTWAIT);
  if (message.Is(EAGAIN)) return false;
  wire::Report report;
  if (message.Is(EPIPE)) {
    sentry_.control = {};
    sentry_.process.Kill();  // If it is not dying already, it is of no more use.
  } else if (message.ok() && report.ParseFromString(message->bytes)) {
    OnReport(report, std::move(message->fd));
  } else {
    End(absl::InternalError("the sentry sent a malformed report"));
  }
  return true;
}

void Server::OnReport(const wire::Report& report, OwnedFd fd) {
  // Only a container with a policy has a log.
  if (report.has_audit() && !gate_.audit().path().empty()) {
    if (absl::Status kept = gate_.audit().RecordBatch(report.audit()); !kept.ok()) End(kept);
    return;
  }
  if (report.has_exited()) return End(report.exited().wait_status());
  if (report.has_failed()) return End(absl::InternalError(report.failed().message()));
  if (report.has_ended()) return Answer(report.ended().process(), report);
  if (!report.has_spawned()) return;
  const wire::Report::Spawned& spawned = report.spawned();
  if (spawned.process() != 0) return Answer(spawned.process(), report, fd.get());
  if (!spawned.error().empty()) return End(absl::FailedPreconditionError(spawned.error()));
  first_spawned_ = std::move(fd);
}

void Server::Answer(uint64_t process, const wire::Report& report, int fd) {
  for (const Connection& client : clients_) {
    if (client.process == process) Reply(client.socket.get(), report, fd);
  }
}

void Server::OnSentryGone() {
  while (ReadReport()) {
  }
  // A descriptor in flight could hold one of the container's pipes open.
  sentry_.control = {};
  unsent_.clear();
  sentry_gone_ = true;
  clients_.remove_if([](const Connection& client) { return client.process.has_value(); });

  const Result<int> status = sentry_.process.Reap();
  if (status.ok() && WIFSIGNALED(*status) && WTERMSIG(*status) == SIGKILL) {
    sentry_was_killed_ = !outcome_;
    return End(SIGKILL);
  }
  const std::string how = status.ok() ? sandbox::DescribeWaitStatus(*status) : "ended";
  End(absl::InternalError(Cat("the sentry ", how, LastWords(diagnostics_.get()))));
}

void Server::End(absl::StatusOr<int> outcome) {
  if (!outcome_) outcome_ = std::move(outcome);
  if (!sentry_gone_) sentry_.process.Kill();
}

}  // namespace picket::oci
