// Accepts connections, and gives each a thread.
#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <string>

#include "server/http/exchange.h"

namespace picket::server {

class Listener {
 public:
  // Is given each request, or the reason why its head could not be read.
  using Handler = std::function<void(Exchange&, const absl::Status&)>;

  // `address` is ADDRESS:PORT, and the port may be 0.
  absl::Status Listen(const std::string& address, TlsContext tls);
  const std::string& address() const { return address_; }
  uint16_t port() const { return port_; }
  bool is_loopback() const { return is_loopback_; }

  // Never returns.
  [[noreturn]] void Serve(Clock::duration patience, const Handler& handler);

 private:
  struct Client {
    int socket = -1;  // Until it has been made to give way.
    std::atomic<bool> is_protected = false;
  };
  using Clients = std::list<Client>;  // The one that was last served is last.

  void ServeClient(OwnedFd socket, Clock::duration patience, const Handler& handler);
  std::optional<Clients::iterator> Enter(int socket);

  OwnedFd socket_;
  TlsContext tls_;
  std::string address_;
  uint16_t port_ = 0;
  bool is_loopback_ = false;

  std::mutex mu_;
  Clients clients_;
};

}  // namespace picket::server
