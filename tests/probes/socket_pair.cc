// Socket pairs, and descriptors passed over them.

#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>

#include "tests/probes/harness/files.h"
#include "tests/probes/harness/tasks.h"

namespace picket::probes {
namespace {

struct Pair {
  explicit Pair(int type) { MUST(socketpair(AF_UNIX, type, 0, ends)); }
  int ends[2] = {};
};

ssize_t Send(int socket, std::string bytes, const std::vector<int>& fds) {
  const size_t size = fds.size() * sizeof(int);
  std::vector<char> control(CMSG_SPACE(size));
  iovec data{.iov_base = bytes.data(), .iov_len = bytes.size()};
  const msghdr message{.msg_iov = &data,
                       .msg_iovlen = 1,
                       .msg_control = control.data(),
                       .msg_controllen = control.size()};
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  *header = {.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  memcpy(CMSG_DATA(header), fds.data(), size);
  return sendmsg(socket, &message, 0);
}

// Takes one byte, and reports it with the flags and the descriptors that came with it.
std::vector<int> Receive(int socket, size_t room, int flags = 0) {
  char byte = 0;
  std::vector<char> control(CMSG_LEN(room * sizeof(int)));
  iovec data{.iov_base = &byte, .iov_len = 1};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
  MUST(recvmsg(socket, &message, flags));
  std::vector<int> fds;
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message)) {
    fds.resize((header->cmsg_len - CMSG_LEN(0)) / sizeof(int));
    memcpy(fds.data(), CMSG_DATA(header), fds.size() * sizeof(int));
  }
  SHOW(Join({{byte}, Hex(message.msg_flags), std::to_string(fds.size())}));
  return fds;
}

std::string Option(int socket, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  return Outcome(getsockopt(socket, SOL_SOCKET, name, &value, &size) < 0 ? -1 : value);
}

PROBE(socket_pair_types) {
  for (const int type : {SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET}) {
    const Context context(std::to_string(type));
    const auto [left, right] = Pair(type | SOCK_NONBLOCK | SOCK_CLOEXEC).ends;
    SHOW(Join({Outcome(left), Outcome(right), Outcome(fcntl(left, F_GETFD)),
               Octal(fcntl(left, F_GETFL))}));
    SHOW(Join({Option(left, SO_TYPE), Option(left, SO_DOMAIN), Option(left, SO_ERROR)}));
    SHOW(S_ISSOCK(StatusOf(left).st_mode));
    sockaddr_un address{};
    socklen_t size = sizeof address;
    SHOW(getsockname(left, reinterpret_cast<sockaddr*>(&address), &size));
    SHOW(getpeername(left, reinterpret_cast<sockaddr*>(&address), &size));
    SHOW(Outcome(address.sun_family) + " " + Outcome(size));
    const int buffer = 8192;
    SHOW(setsockopt(left, SOL_SOCKET, SO_SNDBUF, &buffer, sizeof buffer));
    SHOW(Option(left, SO_SNDBUF));
    SHOW(Get(right));
    SHOW(send(left, "one", 3, 0));
    SHOW(Put(left, "two"));
    char peeked[2];
    SHOW(recv(right, peeked, sizeof peeked, MSG_PEEK));
    SHOW(Get(right));
    SHOW(shutdown(left, SHUT_WR));
    SHOW(send(left, "x", 1, MSG_NOSIGNAL));
    SHOW(Get(right));
    SHOW(Get(right));
  }
  int ends[2];
  SHOW(socketpair(AF_UNIX, SOCK_STREAM | 0x100, 0, ends));
  SHOW(socketpair(AF_UNIX, SOCK_STREAM, 0, Bad<int>()));
  SHOW(Option(STDOUT_FILENO, SO_TYPE));
}

PROBE(socket_pair_peer) {
  const Pair pair(SOCK_STREAM);
  ucred peer{};
  socklen_t size = sizeof peer;
  SHOW(getsockopt(pair.ends[0], SOL_SOCKET, SO_PEERCRED, &peer, &size));
  SHOW(peer.pid == getpid());
  SHOW(peer.uid == getuid() && peer.gid == getgid());
  const pthread_t waker = StartThread([&] { send(pair.ends[1], "wake", 4, 0); });
  SHOW(ReadableWithin(pair.ends[0], 10'000));
  pthread_join(waker, nullptr);
  SHOW(Get(pair.ends[0]));
  const Ticker ticker(0);
  SHOW(recv(pair.ends[0], &peer, 1, 0));
}

PROBE(socket_pair_passes_descriptors) {
  const Pair pair(SOCK_STREAM);
  const int file = MUST(open("seed/file", O_RDONLY));
  SHOW(Get(file, 2));
  SHOW(Send(pair.ends[0], "x", {kClosedFd}));
  SHOW(Send(pair.ends[0], "ab", {file, file}));
  const std::vector<int> fds = Receive(pair.ends[1], 8, MSG_CMSG_CLOEXEC);
  Receive(pair.ends[1], 8);
  SHOW(Get(fds.at(0), 1) + Get(fds.at(1), 1) + Get(file, 1));
  SHOW(fcntl(fds.at(0), F_GETFD));
  SHOW(Send(pair.ends[0], "c", {file, file, file}));
  Receive(pair.ends[1], 1);
}

// The sender is gone, and for a while nobody holds the descriptors at all.
PROBE(socket_pair_keeps_descriptors_in_flight) {
  const Pair pair(SOCK_SEQPACKET);
  InChild([&] {
    SHOW(Send(pair.ends[0], "x",
              {open("seed/dir", O_RDONLY), open("seed/other", O_PATH), open("seed/file", O_RDWR),
               open(".", O_TMPFILE | O_RDWR, 0600)}));
  });
  MUST(rename("seed/dir", "moved"));
  MUST(unlink("seed/file"));
  // Enough descriptors come and go for the sandbox to sweep its tables.
  for (int round = 0; round < 2000; ++round) Opened(open("seed", O_RDONLY));
  const std::vector<int> fds = Receive(pair.ends[1], 4);
  for (const int fd : fds) SHOW(Describe(fd));
  SHOW(Rest(openat(fds.at(0), "inner", O_RDONLY)));
  SHOW(Content(ProcFd(fds.at(1))));
  SHOW(Target(ProcFd(fds.at(2))));
}

}  // namespace
}  // namespace picket::probes
