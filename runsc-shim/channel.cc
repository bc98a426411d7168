#include "runsc-shim/channel.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <csignal>

#include "base/status.h"
#include "base/strings.h"
#include "wire/launch.h"

namespace picket::oci {
namespace {

constexpr size_t kMaxOutcome = size_t{16} * 1024;

// By way of a descriptor, since a socket's path may be longer than an address can hold.
sockaddr_un AddressOf(int fd, std::string_view beneath = {}) {
  sockaddr_un address{.sun_family = AF_UNIX};
  Cat("/proc/self/fd/", fd, beneath).copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

Result<OwnedFd> ConnectTo(int directory, const std::string& path, int type) {
  const OwnedFd file = TRY(OpenAt(directory, path, O_PATH));
  OwnedFd connection = TRY(Own(socket(AF_UNIX, type | SOCK_CLOEXEC, 0)));
  const sockaddr_un address = AddressOf(file.get());
  TRY(Succeeded(
      connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address)));
  return connection;
}

Result<OwnedFd> Listen(int directory) {
  OwnedFd listener = TRY(Own(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)));
  const sockaddr_un address = AddressOf(directory, "/control");
  TRY(Succeeded(bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address)));
  TRY(Succeeded(listen(listener.get(), SOMAXCONN)));
  return listener;
}

// Engines look for these words.
absl::Status NotRunning() { return absl::FailedPreconditionError("container not running"); }

}  // namespace

void SendOutcome(int socket, const absl::Status& status, std::string_view text, int fd) {
  std::string bytes(1, static_cast<char>(status.code()));
  bytes += status.ok() ? Cat(text) : Cat(status.message());
  // If the other has gone, our next wait for it says so.
  SendMessage(socket, std::string_view(bytes).substr(0, kMaxOutcome), fd).IgnoreError();
}

absl::StatusOr<Message> AwaitOutcome(int socket, std::string_view who) {
  Result<Message> message = ReceiveMessage(socket, kMaxOutcome);
  if (!message.ok()) return absl::AbortedError(Cat(who, " ended unexpectedly"));
  const auto code = static_cast<absl::StatusCode>(message->bytes[0]);
  message->bytes.erase(0, 1);
  if (code != absl::StatusCode::kOk) return absl::Status(code, message->bytes);
  return std::move(message).value();
}

absl::StatusOr<OwnedFd> ListenForClients(const Container& container) {
  return Explain(Listen(container.directory()), "cannot make the container's control socket");
}

absl::StatusOr<Client> Client::Connect(const Container& container) {
  Result<OwnedFd> socket = ConnectTo(container.directory(), "control", SOCK_SEQPACKET);
  if (socket.Is(ECONNREFUSED) || socket.Is(ENOENT)) return NotRunning();
  return Client(TRY_STATUS(Explain(std::move(socket), "cannot reach the container's monitor")));
}

absl::Status Client::Start() {
  wire::Command command;
  command.set_start(true);
  TRY_STATUS(Send(command));
  return AwaitAnswer().status();
}

absl::StatusOr<OwnedFd> Client::Spawn(const wire::Process& process,
                                      std::vector<OwnedFd> descriptors) {
  wire::Command command;
  command.set_next_descriptor(true);
  for (OwnedFd& fd : descriptors) TRY_STATUS(Send(command, std::exchange(fd, {}).get()));
  const OwnedFd file = TRY_STATUS(Explain(MemoryFile(process.SerializeAsString()), "process"));
  command.set_spawn(0);  // The monitor chooses the id.
  TRY_STATUS(Send(command, file.get()));
  return AwaitAnswer();
}

absl::Status Client::Signal(int number, bool everyone) {
  wire::Command command;
  command.mutable_signal()->set_number(number);
  command.mutable_signal()->set_everyone(everyone);
  return Send(command);
}

int Client::AwaitEnd() {
  const Result<Message> message = ReceiveMessage(fd(), wire::kMaxControlMessage);
  wire::Report report;
  if (!message.ok() || !report.ParseFromString(message->bytes) || !report.has_ended()) {
    return SIGKILL;
  }
  return report.ended().wait_status();
}

absl::Status Client::Send(const wire::Command& command, int fd) {
  const Result<> sent = SendMessage(socket_.get(), command.SerializeAsString(), fd);
  if (sent.Is(EPIPE) || sent.Is(ECONNRESET)) return NotRunning();
  return Explain(sent, "cannot reach the container's monitor").status();
}

absl::StatusOr<OwnedFd> Client::AwaitAnswer() {
  Result<Message> message = ReceiveMessage(fd(), wire::kMaxControlMessage);
  wire::Report report;
  if (!message.ok() || !report.ParseFromString(message->bytes)) return NotRunning();
  const std::string& error =
      report.has_failed() ? report.failed().message() : report.spawned().error();
  if (!error.empty()) return absl::FailedPreconditionError(error);
  return std::move(message->fd);
}

absl::Status PrepareTerminal(const OwnedFd& master, const ProcessConfig& config) {
  unsigned number = 0;
  if (isatty(master.get()) == 0 || ioctl(master.get(), TIOCGPTN, &number) != 0) {
    return absl::InternalError("the sentry did not send the master of a terminal");
  }
  const winsize size{.ws_row = config.rows, .ws_col = config.columns};
  return Explain(Succeeded(ioctl(master.get(), TIOCSWINSZ, &size)), "process.consoleSize").status();
}

absl::Status SendToConsoleSocket(const std::string& path, const OwnedFd& master) {
  const std::string what = "--console-socket " + path;
  const OwnedFd socket = TRY_STATUS(Explain(ConnectTo(AT_FDCWD, path, SOCK_STREAM), what));
  return Explain(SendMessage(socket.get(), "/dev/ptmx", master.get()), what).status();
}

int ExitStatus(int wait_status) {
  return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
}

}  // namespace picket::oci
