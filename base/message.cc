#include "base/message.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

namespace picket {
namespace {

// Without the padding, in which the kernel would find room for a second descriptor.
constexpr size_t kControlSize = CMSG_LEN(sizeof(int));

}  // namespace

Result<SocketPair> MakeMessagePair() {
  std::array<int, 2> ends{};
  TRY(Succeeded(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data())));
  return SocketPair{OwnedFd(ends[0]), OwnedFd(ends[1])};
}

std::unique_lock<std::mutex> HoldSoftFileLimit() {
  static std::mutex mutex;
  return std::unique_lock(mutex);
}

Result<> SendMessage(int socket, std::string_view bytes, int fd, int flags) {
  iovec data{const_cast<char*>(bytes.data()), bytes.size()};
  OneDescriptor control{kControlSize, SOL_SOCKET, SCM_RIGHTS, fd};
  msghdr header{.msg_iov = &data, .msg_iovlen = 1};
  if (fd >= 0) {
    header.msg_control = &control;
    header.msg_controllen = kControlSize;
  }
  const auto send = [&] {
    return Succeeded(TEMP_FAILURE_RETRY(sendmsg(socket, &header, flags | MSG_NOSIGNAL)));
  };
  if (const Result<> sent = send(); !sent.Is(ETOOMANYREFS)) return sent;

  const auto alone = HoldSoftFileLimit();
  rlimit usual{};
  if (getrlimit(RLIMIT_NOFILE, &usual) < 0) return Errno{ETOOMANYREFS};  // As in the gate.
  const rlimit whole{usual.rlim_max, usual.rlim_max};
  TRY(Succeeded(setrlimit(RLIMIT_NOFILE, &whole)));
  const Result<> sent = send();
  TRY(Succeeded(setrlimit(RLIMIT_NOFILE, &usual)));
  return sent;
}

Result<Message> ReceiveMessage(int socket, size_t limit, int flags) {
  Message message{.bytes = std::string(limit, '\0')};
  iovec data{message.bytes.data(), limit};
  OneDescriptor control{};
  msghdr header{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = kControlSize};
  const auto receive = [&] {
    return Checked(TEMP_FAILURE_RETRY(recvmsg(socket, &header, flags | MSG_CMSG_CLOEXEC)));
  };
  Result<ssize_t> received = receive();
  // The peer ended with something unread. The kernel says so once, ahead of what is still queued.
  if (received.Is(ECONNRESET)) received = receive();
  const ssize_t size = TRY(received);
  if (header.msg_controllen >= kControlSize && control.type == SCM_RIGHTS) {
    message.fd = OwnedFd(control.fd);
  }
  if ((header.msg_flags & MSG_CTRUNC) != 0 && header.msg_controllen == 0) return Errno{EMFILE};
  if ((header.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) != 0) return Errno{EMSGSIZE};
  if (size == 0) return Errno{EPIPE};
  message.bytes.resize(size);
  return message;
}

}  // namespace picket
