#include "netstack/gate/sockets.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <cstring>

namespace picket::gate {
namespace {

union SocketAddress {
  sockaddr_in6 v6;
  sockaddr_in v4;
  sockaddr any;
};

void SetTcpOptions(int socket) {
  const int on = 1;
  // The guest has already chosen how to batch its writes.
  setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  // The guest's own keep-alive does not reach this socket, and routers forget idle connections.
  const int idle_seconds = 60;
  setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &idle_seconds, sizeof idle_seconds);
}

template <typename T>
policy::IpAddress AddressIn(const T& field) {
  return policy::IpAddress::FromBytes({reinterpret_cast<const char*>(&field), sizeof field})
      .value_or(policy::IpAddress());
}

}  // namespace

Result<OwnedFd> StartConnect(const Endpoint& endpoint, int type) {
  const std::string bytes = endpoint.address.ToBytes();
  SocketAddress address{};
  if (endpoint.address.is_v4()) {
    address.v4 = {.sin_family = AF_INET, .sin_port = htons(endpoint.port)};
    std::memcpy(&address.v4.sin_addr, bytes.data(), sizeof address.v4.sin_addr);
  } else {
    address.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(endpoint.port)};
    std::memcpy(&address.v6.sin6_addr, bytes.data(), sizeof address.v6.sin6_addr);
  }
  OwnedFd fd = TRY(Own(socket(address.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)));
  if (type == SOCK_STREAM) SetTcpOptions(fd.get());
  const Result<> started = Succeeded(connect(fd.get(), &address.any, sizeof address));
  if (!started.ok() && !started.Is(EINPROGRESS)) return started.error();
  return fd;
}

Result<> ConnectOutcome(int socket) {
  SocketAddress peer{};
  socklen_t size = sizeof peer;
  if (getpeername(socket, &peer.any, &size) == 0) return Ok{};
  const int error = TRY(SocketOption(socket, SO_ERROR));
  return Errno{error == 0 ? EINPROGRESS : error};
}

Result<Accepted> Accept(int listener) {
  SocketAddress peer{};
  socklen_t size = sizeof peer;
  OwnedFd socket = TRY(Own(accept4(listener, &peer.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC)));
  SetTcpOptions(socket.get());
  if (peer.any.sa_family == AF_INET) {
    return Accepted{std::move(socket), {AddressIn(peer.v4.sin_addr), ntohs(peer.v4.sin_port)}};
  }
  return Accepted{std::move(socket), {AddressIn(peer.v6.sin6_addr), ntohs(peer.v6.sin6_port)}};
}

Result<size_t> Send(int socket, std::string_view bytes) {
  return static_cast<size_t>(
      TRY(Checked(send(socket, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL))));
}

Result<std::string_view> Receive(int socket, std::span<char> buffer, int flags) {
  const ssize_t size =
      TRY(Checked(recv(socket, buffer.data(), buffer.size(), flags | MSG_DONTWAIT)));
  return std::string_view(buffer.data(), size);
}

Result<int> SocketOption(int socket, int option) {
  int value = 0;
  socklen_t size = sizeof value;
  TRY(Succeeded(getsockopt(socket, SOL_SOCKET, option, &value, &size)));
  return value;
}

bool HasHungUp(int socket) {
  pollfd state{.fd = socket, .events = POLLRDHUP};
  return poll(&state, 1, 0) > 0;
}

void ResetOnClose(int socket) {
  const linger none{.l_onoff = 1, .l_linger = 0};
  setsockopt(socket, SOL_SOCKET, SO_LINGER, &none, sizeof none);
}

}  // namespace picket::gate
