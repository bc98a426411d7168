// Who has which port of one transport. Whether two may share one is for the caller to judge.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "netstack/packet/types.h"

namespace picket::packet {

// The ports that the stack chooses by itself. They lie above those that Linux chooses by default,
// since the kernel may have sockets of its own on the same address.
inline constexpr uint16_t kFirstOwnPort = 61000;
inline constexpr uint32_t kOwnPorts = 65536 - kFirstOwnPort;

// What a port hears of.
struct Arrival {
  Endpoint peer;
  IpAddress local;
  uint8_t hops = 0;
  std::string_view bytes;
  int error = 0;  // If not 0, this is no datagram, but what became of one to `peer`.
};

struct Binding {
  Endpoint local;  // "::" is any address, and "0.0.0.0" any of IPv4.
  bool v6_only = false;
  std::optional<Endpoint> peer;  // It hears nobody else.
  // For datagrams. It must not call into the stack.
  std::function<void(const Arrival&)> receiver;
  uint64_t tag = 0;  // For a listener: what its connections are announced with.
};

class PortTable {
 public:
  // A peer repeats a SYN-ACK after one second.
  static constexpr Duration kLinger = std::chrono::seconds(2);
  static constexpr size_t kMaxLingering = 16384;  // The oldest then ends early.

  // Lasts until it is destroyed, which must come before the table is.
  using Port = std::unique_ptr<const Binding, std::function<void(const Binding*)>>;

  PortTable(Context& context, Transport transport) : context_(context), transport_(transport) {}

  // Chooses the port if it is 0.
  Result<Port> Bind(Binding binding);
  // The most specific. Those that are alike each get some of the peers.
  const Binding* Find(const Endpoint& local, const Endpoint& peer) const;

  // For what uses a port without a Binding.
  void Hold(uint16_t port);
  // The claim ends after kLinger, so that what the peer has under way does not reach the kernel.
  void Release(uint16_t port);

  void Expire();
  Time deadline() const { return lingering_.empty() ? kNever : lingering_.front().first; }

 private:
  void Drop(uint16_t port);
  void DropOldest();

  Context& context_;
  Transport transport_;
  std::multimap<uint16_t, const Binding*> bindings_;
  absl::flat_hash_map<uint16_t, size_t> holders_;
  std::deque<std::pair<Time, uint16_t>> lingering_;  // Holds, each with its end.
};

using Port = PortTable::Port;

}  // namespace picket::packet
