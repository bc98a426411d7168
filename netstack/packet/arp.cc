#include "netstack/packet/arp.h"

#include "netstack/packet/bytes.h"

namespace picket::packet {
namespace {

// The kinds of its addresses, and their sizes.
constexpr std::string_view kArpStart("\x00\x01\x08\x00\x06\x04", 6);
constexpr size_t kArpSize = 28;
constexpr uint16_t kArpRequest = 1;
constexpr uint16_t kArpReply = 2;

}  // namespace

std::optional<ArpMessage> ParseArp(std::string_view bytes) {
  if (bytes.size() < kArpSize || !bytes.starts_with(kArpStart)) return std::nullopt;
  const uint16_t operation = Get16(bytes, 6);
  if (operation != kArpRequest && operation != kArpReply) return std::nullopt;
  return ArpMessage{operation == kArpRequest, GetMac(bytes, 8), GetAddress(bytes, 14, 4),
                    GetMac(bytes, 18), GetAddress(bytes, 24, 4)};
}

std::string BuildArp(const ArpMessage& message) {
  std::string bytes(kArpStart);
  Put16(bytes, message.request ? kArpRequest : kArpReply);
  PutMac(bytes, message.sender_mac);
  bytes += BytesOf(message.sender);
  PutMac(bytes, message.target_mac);
  bytes += BytesOf(message.target);
  return bytes;
}

}  // namespace picket::packet
