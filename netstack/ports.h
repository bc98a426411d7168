// Which socket has which address and port, by Linux's rules.
//
// Closes are not trapped, so a port's owner is asked whether it is still open whenever it stands in
// someone's way. A connection that was accepted holds no port, and there is no TIME_WAIT.
//
// In a container, a port that can be reached from outside is also held there, by the gate.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "netstack/outside.h"
#include "netstack/socket.h"

namespace picket::netstack {

class Binding;

// For one protocol. Outlives its bindings.
class PortTable {
 public:
  PortTable();

  // The owners of the port that take traffic for `address`, the most specific first.
  std::vector<Binding*> Find(const Endpoint& endpoint) const;

 private:
  friend class Binding;

  // 0 if there is none.
  uint16_t FreePort();

  absl::flat_hash_map<uint16_t, std::vector<Binding*>> owners_;
  uint16_t last_given_;
};

// The addresses of an IP socket.
class Binding {
 public:
  Binding(Socket& socket, PortTable& table);
  Binding(const Binding&) = delete;
  Binding& operator=(const Binding&) = delete;
  ~Binding();

  Socket& socket() const { return socket_; }
  bool bound() const { return local.port != 0; }
  // What bind was given.
  const Endpoint& asked() const { return asked_; }
  bool v6_only() const;
  // How well it matches traffic for `address`: more is better, and 0 is not at all.
  int Match(const Address& address) const;

  // bind(2).
  Result<> Bind(const Caller& caller, std::string_view address);
  // Takes a free port, unless it has one.
  Result<> EnsurePort();
  // EADDRINUSE if it may not share its port with the others that have it.
  Result<> CheckAlone() const;
  // Gives the port back, and the address too, unless bind named them.
  void Relax();

  // These are for containers.

  PortId held() const { return held_; }
  // Of a UDP port that is held: the socket for wire/gate_datagram.h.
  Channel* outlet() const { return outlet_.get(); }
  // Has the gate hold its port, unless it does. Without a port, takes one that is free in both.
  Result<> HoldOutside(const Origin& origin);
  void LetGo();
  // For a connection that the gate has made, from `real`.
  void OnDialled(const Endpoint& real);

  // Reads the address of a connect or a send. An unspecified one means the sandbox itself.
  Result<Endpoint> ParseDestination(std::string_view address) const;
  // The address that traffic to `destination` comes from.
  Result<Address> SourceFor(const Address& destination) const;
  void Describe(info::SocketInfo& info) const;

  Endpoint local;
  std::optional<Endpoint> remote;
  bool listening = false;
  std::function<void()> on_outlet_readable;  // For UDP.

 private:
  bool Conflicts(const Binding& other) const;
  Result<> BindInside(const Endpoint& wanted);
  Result<> BindInBoth(const Outside::Wish& wish);
  Result<uint16_t> Hold(const Outside::Wish& wish);
  void List();
  void Release();

  Socket& socket_;
  PortTable& table_;
  Endpoint asked_;
  bool listed_ = false;
  PortId held_ = PortId::kNone;
  std::unique_ptr<Channel> outlet_;
};

// One of the most specific of `owners`, which are in PortTable::Find's order and not none. Those
// that share a port by SO_REUSEPORT each get some of the senders.
Binding& Spread(const std::vector<Binding*>& owners, const Address& address, uint16_t source_port);

}  // namespace picket::netstack
