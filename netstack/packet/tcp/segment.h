// The TCP header (RFC 9293) and its options (RFC 7323, RFC 2018).
#pragma once

#include "netstack/packet/datagram.h"

namespace picket::packet {

inline constexpr size_t kTcpHeaderSize = 20;
inline constexpr size_t kTcpChecksumAt = 16;
inline constexpr size_t kTimestampsSize = 12;  // With their padding.
inline constexpr size_t kMaxSacks = 3;         // As many as fit beside them.

inline constexpr uint8_t kFin = 0x01;
inline constexpr uint8_t kSyn = 0x02;
inline constexpr uint8_t kRst = 0x04;
inline constexpr uint8_t kPsh = 0x08;
inline constexpr uint8_t kAck = 0x10;

struct Tuple {
  Endpoint local;
  Endpoint peer;

  std::string Bytes() const;
  bool operator==(const Tuple&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Tuple& tuple) {
    return Hash::combine(std::move(hash), tuple.peer.address.v6_bytes(), tuple.peer.port,
                         tuple.local.address.v6_bytes().back(), tuple.local.port);
  }
};

struct Timestamps {
  uint32_t value = 0;
  uint32_t echo = 0;
};

struct Segment {
  bool has(uint8_t flag) const { return (flags & flag) != 0; }
  // In sequence numbers.
  uint32_t length() const { return payload.size() + (has(kSyn) ? 1 : 0) + (has(kFin) ? 1 : 0); }

  uint32_t sequence = 0;
  uint32_t ack = 0;
  uint8_t flags = 0;
  uint16_t window = 0;
  std::optional<Timestamps> timestamps;
  absl::InlinedVector<std::pair<uint32_t, uint32_t>, 4> sacks;
  // Only with kSyn.
  std::optional<uint16_t> mss;
  std::optional<uint8_t> window_shift;
  bool sack_permitted = false;
  std::string_view payload;
};

// The tuple is the receiver's.
std::optional<std::pair<Tuple, Segment>> ParseSegment(const Datagram& datagram);

// Gives `frame`, which holds only a tail, the header of `segment`. Its payload is that tail, to be
// cut into pieces of `segment_size`.
Envelope Enclose(const Tuple& tuple, const Segment& segment, Frame& frame, size_t segment_size = 0);

// Whether `a` comes before `b`, among numbers that wrap.
inline bool Precedes(uint32_t a, uint32_t b) { return static_cast<int32_t>(a - b) < 0; }

// A place in one direction of a connection. It never wraps: the SYN is at 0, the first byte at 1.
using Position = int64_t;

struct Range {
  Position begin = 0;
  Position end = 0;

  size_t size() const { return end - begin; }
};
using Ranges = absl::InlinedVector<Range, 4>;

// Turns positions into sequence numbers, and back.
struct Numbering {
  uint32_t NumberOf(Position position) const { return initial + static_cast<uint32_t>(position); }
  Position PositionOf(uint32_t number, Position near) const {
    return near + static_cast<int32_t>(number - NumberOf(near));
  }

  uint32_t initial = 0;
};

}  // namespace picket::packet
