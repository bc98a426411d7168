// What leads each message on the socket of a container's UDP port (gate_ports.proto), either way.
// The datagram's bytes follow it. What does not fit in the socket is dropped.
#pragma once

#include <array>
#include <cstdint>

namespace picket::wire {

// Addresses are IPv6, or IPv4-mapped.
struct DatagramHead {
  std::array<uint8_t, 16> peer{};
  // From the sentry, all zero leaves the choice to the kernel.
  std::array<uint8_t, 16> local{};
  uint16_t peer_port = 0;
  // From the gate: this is no datagram, but the errno that one to `peer` has met.
  uint16_t error = 0;
  uint16_t hops = 0;  // From the gate: what was left of them.
};

}  // namespace picket::wire
