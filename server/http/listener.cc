#include "server/http/listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "base/strings.h"
#include "base/thread.h"

namespace picket::server {
namespace {

constexpr size_t kMaxConnections = 4096;
// Longer than clients keep an idle connection, so that they do not send into one that we close.
constexpr std::chrono::seconds kIdleConnection(75);
constexpr int kAcceptRetryMilliseconds = 50;

void TurnOn(int socket, int level, int option) {
  const int on = 1;
  setsockopt(socket, level, option, &on, sizeof on);
}

}  // namespace

absl::Status Listener::Listen(const std::string& address, TlsContext tls) {
  const size_t colon = address.rfind(':');
  const std::string given = address.substr(0, colon);
  std::string host = given == "localhost" ? "127.0.0.1" : given;
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const addrinfo wanted{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  uint32_t port = 0;
  if (colon == std::string::npos || !absl::SimpleAtoi(address.substr(colon + 1), &port) ||
      port > UINT16_MAX || getaddrinfo(host.c_str(), Cat(port).c_str(), &wanted, &found) != 0) {
    return absl::InvalidArgumentError(
        Cat("--listen: expected ADDRESS:PORT, such as 127.0.0.1:8280 or [::]:443, not '", address,
            "'"));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  const std::string what = "cannot listen on " + address;
  socket_ = TRY_STATUS(Explain(Own(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0)), what));
  TurnOn(socket_.get(), SOL_SOCKET, SO_REUSEADDR);
  TRY_STATUS(Explain(Succeeded(bind(socket_.get(), found->ai_addr, found->ai_addrlen)), what));
  TRY_STATUS(Explain(Succeeded(listen(socket_.get(), SOMAXCONN)), what));
  TRY_STATUS(
      Explain(Succeeded(getsockname(socket_.get(), found->ai_addr, &found->ai_addrlen)), what));
  // The port lies at the same place in both families.
  port_ = ntohs(reinterpret_cast<const sockaddr_in*>(found->ai_addr)->sin_port);
  address_ = Cat(given, ":", port_);
  is_loopback_ = host.starts_with("127.") || host == "::1";
  tls_ = std::move(tls);
  return absl::OkStatus();
}

// When there are too many, those that no quota covers give way.
std::optional<Listener::Clients::iterator> Listener::Enter(int socket) {
  const std::lock_guard lock(mu_);
  if (clients_.size() >= kMaxConnections) {
    const auto oldest = std::ranges::find_if(
        clients_, [](const Client& one) { return one.socket >= 0 && !one.is_protected; });
    if (oldest == clients_.end()) return std::nullopt;
    shutdown(std::exchange(oldest->socket, -1), SHUT_RDWR);
  }
  clients_.emplace_back().socket = socket;
  return std::prev(clients_.end());
}

void Listener::Serve(Clock::duration patience, const Handler& handler) {
  while (true) {
    OwnedFd socket(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket.valid()) {
      poll(nullptr, 0, kAcceptRetryMilliseconds);
      continue;
    }
    TurnOn(socket.get(), IPPROTO_TCP, TCP_NODELAY);
    const Result<pthread_t> thread = StartThread([&, socket = std::move(socket)]() mutable {
      ServeClient(std::move(socket), patience, handler);
    });
    if (thread.ok()) pthread_detach(*thread);
  }
}

void Listener::ServeClient(OwnedFd socket, Clock::duration patience, const Handler& handler) {
  Connection connection(std::move(socket), tls_);
  const std::optional<Clients::iterator> place = Enter(connection.fd());
  if (!place) return;
  std::string unread;
  for (bool more = true; more;) {
    if (unread.empty()) unread = connection.Read(Clock::now() + kIdleConnection).value_or("");
    if (unread.empty()) break;
    Exchange exchange(connection, unread, patience, (*place)->is_protected);
    if (const absl::Status head = exchange.ReadHead(); !absl::IsCancelled(head))
      handler(exchange, head);
    more = exchange.may_continue();
    if (!(*place)->is_protected.exchange(false)) continue;
    const std::lock_guard lock(mu_);
    clients_.splice(clients_.end(), clients_, *place);
  }
  connection.Linger();
  const std::lock_guard lock(mu_);
  clients_.erase(*place);
}

}  // namespace picket::server
