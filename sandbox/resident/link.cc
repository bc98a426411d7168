#include "sandbox/resident/link.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/status.h"
#include "base/strings.h"
#include "sandbox/folder_socket.h"
#include "sandbox/pump.h"
#include "sandbox/store.h"

namespace picket::sandbox {
namespace {

constexpr size_t kMaxDatagram = size_t{80} * 1024;
constexpr size_t kMaxPacket = size_t{64} << 20;
// The first byte of a datagram.
constexpr char kInline = '=';
constexpr char kInFile = '<';

}  // namespace

Result<> SendPacket(int socket, const std::string& bytes, int fd) {
  if (bytes.size() < kMaxDatagram) return SendMessage(socket, kInline + bytes, fd, MSG_DONTWAIT);
  return SendMessage(socket, {&kInFile, 1}, TRY(MemoryFile(bytes)).get(), MSG_DONTWAIT);
}

Result<Message> ReceivePacket(int socket) {
  Message message = TRY(ReceiveMessage(socket, kMaxDatagram, MSG_DONTWAIT));
  if (message.bytes[0] == kInline) return Message{message.bytes.substr(1), std::move(message.fd)};
  TRY(Checked(lseek(message.fd.get(), 0, SEEK_SET)));
  return Message{TRY(ReadAll(message.fd.get(), kMaxPacket))};
}

void SendReply(int socket, const wire::Reply& reply, int fd) {
  SendPacket(socket, reply.SerializeAsString(), fd).IgnoreError();
}

wire::Reply ReplyOf(const absl::Status& status) {
  wire::Reply reply;
  reply.set_code(status.raw_code());
  reply.set_error(Cat(status.message()));
  return reply;
}

absl::StatusOr<Link> Link::Open(const Address& address, const wire::Call& call, Patience patience) {
  const std::string what = "cannot reach sandbox " + address.name;
  TRY_STATUS(ValidateName(address.name));
  const Result<OwnedFd> folder = OpenSandboxFolder(address.state, address.name);
  Result<OwnedFd> socket =
      folder.ok() ? ConnectInFolder(folder->get(), kControlSocket) : folder.error();
  if (socket.Is(ENOENT) || socket.Is(ECONNREFUSED)) {
    return absl::UnavailableError(
        Cat("sandbox ", address.name,
            " is not up; `picket start` with its name and its options continues it"));
  }
  Link link(address.name, TRY_STATUS(Explain(std::move(socket), what)));
  const Result<> sent = SendPacket(link.fd(), call.SerializeAsString());
  if (!sent.Is(EPIPE)) TRY_STATUS(Explain(sent, what));
  TRY_STATUS(link.Advance(patience));
  return link;
}

absl::Status Link::Advance(Patience patience) {
  Result<Message> packet = ReceivePacket(fd());
  while (packet.Is(EAGAIN)) {
    if (PollOne(fd(), POLLIN, patience ? patience->count() : -1) == 0 && patience) {
      return absl::DeadlineExceededError(Cat("sandbox ", name_, " does not answer"));
    }
    packet = ReceivePacket(fd());
  }
  if (packet.Is(EPIPE)) {
    return absl::UnavailableError(
        Cat("sandbox ", name_, " has stopped; `picket show ", name_, "` has its last messages"));
  }
  Message message = TRY_STATUS(Explain(std::move(packet), "cannot hear sandbox " + name_));
  if (!reply_.ParseFromString(message.bytes)) return absl::InternalError("a reply is malformed");
  descriptor_ = std::move(message.fd);
  return {static_cast<absl::StatusCode>(reply_.code()), reply_.error()};
}

void Link::Cancel(int signal) const {
  wire::Call call;
  call.set_cancel(signal);
  SendPacket(fd(), call.SerializeAsString()).IgnoreError();
}

absl::StatusOr<Link> Ask(const Address& address, void (wire::Call::*what)(bool),
                         Link::Patience patience) {
  wire::Call call;
  (call.*what)(true);
  return Link::Open(address, call, patience);
}

Result<> KillMonitor(const Address& address) {
  constexpr int kExitMilliseconds = 5000;
  const OwnedFd folder = TRY(OpenSandboxFolder(address.state, address.name));
  const OwnedFd link = TRY(ConnectInFolder(folder.get(), kControlSocket));
  ucred peer{};
  socklen_t size = sizeof peer;
  TRY(Succeeded(getsockopt(link.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size)));
  const OwnedFd monitor = TRY(Own(syscall(SYS_pidfd_open, peer.pid, 0)));
  // While the link is up, the number has not passed to another.
  if (PollOne(link.get(), POLLRDHUP, 0) != 0) return Errno{ESRCH};
  TRY(Succeeded(syscall(SYS_pidfd_send_signal, monitor.get(), SIGKILL, nullptr, 0)));
  PollOne(monitor.get(), POLLIN, kExitMilliseconds);
  return Ok{};
}

absl::Status WriteInput(int input, std::string_view bytes, std::chrono::milliseconds patience) {
  while (!bytes.empty()) {
    const ssize_t size = write(input, bytes.data(), bytes.size());
    if (size >= 0) {
      bytes.remove_prefix(size);
    } else if (errno != EAGAIN && errno != EINTR) {
      return absl::FailedPreconditionError("the command has closed its input");
    } else if (PollOne(input, POLLOUT, patience.count()) != POLLOUT) {
      return absl::FailedPreconditionError("the command is not reading its input");
    }
  }
  return absl::OkStatus();
}

}  // namespace picket::sandbox
