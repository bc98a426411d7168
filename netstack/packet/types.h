// What the parts of Picket's own TCP/IP have in common. See stack.h.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "base/result.h"
#include "policy/address.h"

namespace picket::packet {

using policy::IpAddress;
using Mac = std::array<uint8_t, 6>;

using Duration = std::chrono::microseconds;
using Time = std::chrono::time_point<std::chrono::steady_clock, Duration>;
inline constexpr Time kNever = Time::max();

struct Endpoint {
  IpAddress address;
  uint16_t port = 0;

  auto operator<=>(const Endpoint&) const = default;
};

// Those that have ports. An echo's is its identifier.
enum class Transport : uint8_t { kTcp, kUdp, kEcho };

struct Interface {
  Mac mac{};
  uint32_t mtu = 0;
  std::vector<IpAddress> addresses;

  bool Has(const IpAddress& address) const;
};

struct Route {
  IpAddress next_hop;
  IpAddress source;
  uint32_t mtu = 0;  // 0 for the interface's.
};

// A frame on its way out, to which each layer prepends its header.
struct Frame {
  // What is left to the device, for TCP: the checksum, whose field holds the pseudo-header's sum,
  // and cutting a long payload into segments.
  struct Offload {
    bool v4 = true;
    uint16_t start = 0;  // Of the TCP header.
    uint16_t header_size = 0;
    uint16_t segment_size = 0;  // 0 if it is one segment.
  };

  size_t size() const;
  void Prepend(std::string_view header);
  // Copies the tail into the head.
  void Flatten();

  std::string head;
  // The rest of it. Valid until the next call into the stack.
  absl::InlinedVector<std::string_view, 3> tail;
  std::optional<Offload> offload;
};

// What the device has done to a frame that came in.
struct Treatment {
  bool checksum_verified = false;
  uint16_t segment_size = 0;  // It has joined UDP datagrams of this size.
};

// All that the stack asks of the world. None of these may call into the stack.
class Surroundings {
 public:
  virtual ~Surroundings() = default;
  virtual void Transmit(Frame frame) = 0;
  virtual Result<Route> RouteTo(const IpAddress& destination) = 0;
  // Whether the stack may choose a port that others on the address could have. If so, it claims it.
  virtual bool Reserve(Transport transport, uint16_t port) = 0;
  // The stack has begun or ceased to use a port.
  virtual void Claim(Transport transport, uint16_t port, bool claimed) = 0;
};

using Secret = std::array<uint8_t, 16>;

struct Context {
  // What nobody can foresee without the secret. The same input gives the same number.
  uint64_t Keyed(std::string_view input) const;
  uint64_t Random();

  Surroundings& outside;
  Interface interface;
  Secret secret{};
  Time now;
  uint64_t draws = 0;
};

// "::" or "0.0.0.0".
bool IsUnspecified(const IpAddress& address);
// Whether one host beyond the loopback could have it.
bool IsUnicast(const IpAddress& address);

}  // namespace picket::packet
