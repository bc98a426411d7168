#include "bench/tcp.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <memory>
#include <vector>

namespace picket::bench {
namespace {

constexpr size_t kChunk = size_t{128} << 10;

sockaddr_in Loopback(uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

Result<OwnedFd> NewSocket() {
  OwnedFd made = TRY(Own(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)));
  const int yes = 1;  // Or the end of a block could wait for an acknowledgement.
  TRY(Succeeded(setsockopt(made.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes)));
  return made;
}

Result<OwnedFd> ConnectTo(const void* address) {
  OwnedFd connection = TRY(NewSocket());
  TRY(Succeeded(
      connect(connection.get(), static_cast<const sockaddr*>(address), sizeof(sockaddr_in))));
  return connection;
}

enum class Way { kSend, kReceive };

Result<> Move(Way way, int connection, size_t size) {
  thread_local std::vector<char> buffer(kChunk);
  while (size > 0) {
    const size_t part = std::min(size, kChunk);
    const ssize_t moved =
        TRY(Checked(way == Way::kSend ? send(connection, buffer.data(), part, MSG_NOSIGNAL)
                                      : recv(connection, buffer.data(), part, 0)));
    if (moved == 0) return Errno{ECONNRESET};
    size -= moved;
  }
  return Ok{};
}

Errno AnswerRequests(const Listener& listener, Dialogue dialogue) {
  const OwnedFd connection = TRY(listener.Accept());
  while (true) {
    TRY(Move(Way::kReceive, connection.get(), dialogue.request));
    TRY(Move(Way::kSend, connection.get(), dialogue.answer));
  }
}

}  // namespace

Result<Listener> Listener::Open(bool everywhere) {
  OwnedFd fd = TRY(NewSocket());
  sockaddr_in address = Loopback(0);
  if (everywhere) address.sin_addr = {INADDR_ANY};
  socklen_t size = sizeof address;
  TRY(Succeeded(bind(fd.get(), reinterpret_cast<sockaddr*>(&address), size)));
  TRY(Succeeded(listen(fd.get(), 1)));
  TRY(Succeeded(getsockname(fd.get(), reinterpret_cast<sockaddr*>(&address), &size)));
  return Listener{std::move(fd), ntohs(address.sin_port)};
}

Result<OwnedFd> Listener::Accept() const {
  return Own(accept4(socket.get(), nullptr, nullptr, SOCK_CLOEXEC));
}

Result<OwnedFd> Listener::Connect() const {
  const sockaddr_in address = Loopback(port);
  return ConnectTo(&address);
}

Result<OwnedFd> Connect(const std::string& host, const std::string& port) {
  const addrinfo hints{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), port.c_str(), &hints, &found) != 0) return Errno{EHOSTUNREACH};
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owned(found, freeaddrinfo);
  return ConnectTo(found->ai_addr);
}

Result<> Exchange(int connection, Dialogue dialogue) {
  TRY(Move(Way::kSend, connection, dialogue.request));
  return Move(Way::kReceive, connection, dialogue.answer);
}

// Whatever ends the thread, the other end sees its connection close, and reports that.
Answerer::Answerer(Listener listener, Dialogue dialogue)
    : listener_(std::move(listener)),
      thread_([this, dialogue] { AnswerRequests(listener_, dialogue); }) {}

// Ends the wait for a connection, if none came.
Answerer::~Answerer() { shutdown(listener_.socket.get(), SHUT_RDWR); }

}  // namespace picket::bench
