// An IP datagram of either version, and the Internet checksum (RFC 1071).
#pragma once

#include "netstack/packet/types.h"

namespace picket::packet {

inline constexpr uint8_t kIcmp = 1;
inline constexpr uint8_t kTcp = 6;
inline constexpr uint8_t kUdp = 17;
inline constexpr uint8_t kIcmp6 = 58;

// Of an IPv4 datagram with its header, and of an IPv6 one without.
inline constexpr size_t kMaxDatagram = 65535;

struct Envelope {
  bool v4() const { return source.is_v4(); }

  IpAddress source;
  IpAddress destination;
  uint8_t protocol = 0;
  uint8_t hops = 64;
};

struct Fragment {
  uint32_t id = 0;
  size_t offset = 0;
  bool more = false;
};

struct Datagram : Envelope {
  std::string_view payload;
  std::string_view whole;  // With its header. Empty if it was reassembled.
  std::optional<Fragment> fragment;
  Treatment treatment;
};

// How much of a datagram is there: an ICMP error quotes only the start of one.
enum class Extent { kWhole, kQuoted };

// That a datagram of ours did not arrive.
struct Complaint {
  Datagram quoted;  // Has 8 bytes of payload or more.
  int error = 0;
  uint32_t mtu = 0;  // With EMSGSIZE.
};

// These are ones' complement sums. What has a right checksum sums to kRightSum.
inline constexpr uint16_t kRightSum = 0xffff;
uint16_t Sum(std::string_view bytes, uint16_t start = 0);
uint16_t PseudoHeaderSum(const Envelope& envelope, size_t size);

// For TCP, UDP and ICMP of either version.
bool HasRightChecksum(const Datagram& datagram);
// The field at `at` must be zero.
void SetChecksum(const Envelope& envelope, std::string& payload, size_t at);

}  // namespace picket::packet
