#include "netstack/packet/tcp/segment.h"

#include "netstack/packet/bytes.h"

namespace picket::packet {
namespace {

enum TcpOption : uint8_t {
  kEndOfOptions = 0,
  kNoOption = 1,
  kMssOption = 2,
  kShiftOption = 3,
  kSackPermittedOption = 4,
  kSackOption = 5,
  kTimestampsOption = 8,
};

// Room for the headers that are prepended later.
constexpr size_t kAllHeaders = 128;

// One of the wrong size is passed over, as Linux does.
void ReadOption(uint8_t kind, std::string_view value, Segment& segment) {
  if (kind == kTimestampsOption && value.size() == 8) {
    segment.timestamps = {Get32(value, 0), Get32(value, 4)};
  } else if (kind == kSackOption && value.size() % 8 == 0) {
    for (size_t at = 0; at < value.size(); at += 8) {
      segment.sacks.emplace_back(Get32(value, at), Get32(value, at + 4));
    }
  } else if (segment.has(kSyn)) {
    if (kind == kMssOption && value.size() == 2) segment.mss = Get16(value, 0);
    if (kind == kShiftOption && value.size() == 1) segment.window_shift = Get8(value, 0);
    if (kind == kSackPermittedOption && value.empty()) segment.sack_permitted = true;
  }
}

void ReadOptions(std::string_view options, Segment& segment) {
  while (options.size() >= 2 && Get8(options, 0) != kEndOfOptions) {
    const uint8_t kind = Get8(options, 0);
    const size_t size = kind == kNoOption ? 1 : Get8(options, 1);
    if (kind != kNoOption) {
      if (size < 2 || size > options.size()) return;
      ReadOption(kind, options.substr(2, size - 2), segment);
    }
    options.remove_prefix(size);
  }
}

// Pads it in front to a multiple of four bytes.
void StartOption(std::string& header, TcpOption kind, size_t value_size) {
  header.append((4 - (2 + value_size) % 4) % 4, kNoOption);
  Put8(header, kind);
  Put8(header, 2 + value_size);
}

void PutOptions(std::string& header, const Segment& segment) {
  if (segment.mss) {
    StartOption(header, kMssOption, 2);
    Put16(header, *segment.mss);
  }
  if (segment.window_shift) {
    StartOption(header, kShiftOption, 1);
    Put8(header, *segment.window_shift);
  }
  if (segment.sack_permitted) StartOption(header, kSackPermittedOption, 0);
  if (segment.timestamps) {
    StartOption(header, kTimestampsOption, 8);
    Put32(header, segment.timestamps->value);
    Put32(header, segment.timestamps->echo);
  }
  if (!segment.sacks.empty()) StartOption(header, kSackOption, 8 * segment.sacks.size());
  for (const auto& [begin, end] : segment.sacks) {
    Put32(header, begin);
    Put32(header, end);
  }
}

}  // namespace

std::string Tuple::Bytes() const {
  std::string bytes;
  for (const Endpoint& end : {local, peer}) {
    bytes += BytesOf(end.address);
    Put16(bytes, end.port);
  }
  return bytes;
}

std::optional<std::pair<Tuple, Segment>> ParseSegment(const Datagram& datagram) {
  const std::string_view bytes = datagram.payload;
  if (bytes.size() < kTcpHeaderSize) return std::nullopt;
  const size_t header = size_t{4} * (Get8(bytes, 12) >> 4);
  if (header < kTcpHeaderSize || header > bytes.size() || !HasRightChecksum(datagram)) {
    return std::nullopt;
  }
  Segment segment{Get32(bytes, 4), Get32(bytes, 8), Get8(bytes, 13), Get16(bytes, 14)};
  ReadOptions(bytes.substr(kTcpHeaderSize, header - kTcpHeaderSize), segment);
  segment.payload = bytes.substr(header);
  const Tuple tuple{{datagram.destination, Get16(bytes, 2)}, {datagram.source, Get16(bytes, 0)}};
  return std::pair(tuple, std::move(segment));
}

Envelope Enclose(const Tuple& tuple, const Segment& segment, Frame& frame, size_t segment_size) {
  const Envelope envelope{tuple.local.address, tuple.peer.address, kTcp};
  const size_t payload = frame.size();
  std::string& header = frame.head;
  header.reserve(kAllHeaders);
  Put16(header, tuple.local.port);
  Put16(header, tuple.peer.port);
  Put32(header, segment.sequence);
  Put32(header, segment.ack);
  Put16(header, 0);
  Put16(header, segment.window);
  Put32(header, 0);
  PutOptions(header, segment);
  Set16(header, 12, header.size() / 4 << 12 | segment.flags);
  Set16(header, kTcpChecksumAt, PseudoHeaderSum(envelope, header.size() + payload));
  frame.offload = {envelope.v4(), 0, static_cast<uint16_t>(header.size()),
                   static_cast<uint16_t>(payload > segment_size ? segment_size : 0)};
  return envelope;
}

}  // namespace picket::packet
