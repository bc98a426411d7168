#include "netstack/gate/sockets.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

namespace picket::gate {
namespace {

void SetTcpOptions(int socket) {
  const int on = 1;
  // The guest has already chosen how to batch its writes.
  setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  // The guest's own keep-alive does not reach this socket, and routers forget idle connections.
  const int idle_seconds = 60;
  setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &idle_seconds, sizeof idle_seconds);
}

}  // namespace

SocketAddress AddressFor(int family, const Endpoint& endpoint) {
  const std::string bytes = Encode(endpoint.address.v6_bytes());
  SocketAddress address{};
  if (family == AF_INET) {
    address.v4 = {AF_INET, htons(endpoint.port),
                  Decode<in_addr>(bytes.substr(bytes.size() - sizeof(in_addr)))};
  } else {
    address.v6 = {AF_INET6, htons(endpoint.port), 0, Decode<in6_addr>(bytes)};
  }
  return address;
}

Endpoint EndpointIn(const SocketAddress& address) {
  if (address.any.sa_family == AF_INET) {
    return {AddressIn(address.v4.sin_addr), ntohs(address.v4.sin_port)};
  }
  return {AddressIn(address.v6.sin6_addr), ntohs(address.v6.sin6_port)};
}

Result<Endpoint> LocalEndpoint(int socket) {
  SocketAddress address{};
  socklen_t size = sizeof address;
  TRY(Succeeded(getsockname(socket, &address.any, &size)));
  return EndpointIn(address);
}

Result<OwnedFd> StartConnect(const Endpoint& endpoint, int type, OwnedFd bound) {
  int family = endpoint.address.is_v4() ? AF_INET : AF_INET6;
  if (bound.valid() && family == AF_INET) family = TRY(SocketOption(bound.get(), SO_DOMAIN));
  const SocketAddress address = AddressFor(family, endpoint);
  OwnedFd fd = std::move(bound);
  if (!fd.valid()) fd = TRY(Own(socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)));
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
  return Accepted{std::move(socket), EndpointIn(peer)};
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

Result<> SetFlag(int socket, int level, int option, bool on) {
  const int value = on ? 1 : 0;
  return Succeeded(setsockopt(socket, level, option, &value, sizeof value));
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
