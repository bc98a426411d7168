#include "netstack/packet/ndp.h"

#include <algorithm>

#include "netstack/packet/bytes.h"
#include "netstack/packet/ipv6.h"

namespace picket::packet {
namespace {

constexpr uint8_t kSolicitation = 135;
constexpr uint8_t kAdvertisement = 136;
constexpr uint8_t kSolicitedFlag = 0x40;
constexpr uint8_t kOverrideFlag = 0x20;
constexpr size_t kNeighbourMessageSize = 24;
constexpr size_t kOptionUnit = 8;
// No router has passed on what still has all its hops.
constexpr uint8_t kAllHops = 255;

uint8_t MacOptionOf(const NeighbourMessage& message) { return message.solicitation ? 1 : 2; }

}  // namespace

std::optional<NeighbourMessage> ParseNeighbourMessage(const Datagram& datagram) {
  const std::string_view bytes = datagram.payload;
  if (datagram.protocol != kIcmp6 || datagram.v4() || bytes.size() < kNeighbourMessageSize) {
    return std::nullopt;
  }
  const uint8_t type = Get8(bytes, 0);
  if ((type != kSolicitation && type != kAdvertisement) || Get8(bytes, 1) != 0 ||
      datagram.hops != kAllHops || !HasRightChecksum(datagram)) {
    return std::nullopt;
  }
  NeighbourMessage message{datagram.source, datagram.destination, type == kSolicitation,
                           GetAddress(bytes, 8, 16)};
  if (message.target.is_v4() || !IsUnicast(message.target)) return std::nullopt;
  message.solicited = (Get8(bytes, 4) & kSolicitedFlag) != 0;
  message.overrides = (Get8(bytes, 4) & kOverrideFlag) != 0;
  for (std::string_view options = bytes.substr(kNeighbourMessageSize); !options.empty();) {
    const size_t size = options.size() < kOptionUnit ? 0 : Get8(options, 1) * kOptionUnit;
    if (size == 0 || size > options.size()) return std::nullopt;
    if (Get8(options, 0) == MacOptionOf(message)) message.mac = GetMac(options, 2);
    options.remove_prefix(size);
  }
  return message;
}

std::string BuildNeighbourMessage(const NeighbourMessage& message) {
  std::string bytes;
  Put32(bytes, uint32_t{message.solicitation ? kSolicitation : kAdvertisement} << 24);
  Put8(bytes, (message.solicited ? kSolicitedFlag : 0) | (message.overrides ? kOverrideFlag : 0));
  bytes.append(3, '\0');
  bytes += BytesOf(message.target);
  if (message.mac) {
    Put8(bytes, MacOptionOf(message));
    Put8(bytes, 1);
    PutMac(bytes, *message.mac);
  }
  const Envelope envelope{message.source, message.destination, kIcmp6, kAllHops};
  SetChecksum(envelope, bytes, 2);
  return Ipv6Header(envelope, bytes.size()) + bytes;
}

IpAddress SolicitedGroup(const IpAddress& target) {
  IpAddress::Bytes group = {0xff, 0x02, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x01, 0xff};
  std::copy_n(target.v6_bytes().end() - 3, 3, group.end() - 3);
  return IpAddress(group);
}

Mac MacOfGroup(const IpAddress& group) {
  Mac mac = {0x33, 0x33};
  std::copy_n(group.v6_bytes().end() - 4, 4, mac.end() - 4);
  return mac;
}

}  // namespace picket::packet
