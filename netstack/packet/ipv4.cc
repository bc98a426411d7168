#include "netstack/packet/ipv4.h"

#include "netstack/packet/bytes.h"

namespace picket::packet {
namespace {

constexpr uint16_t kDoNotFragment = 0x4000;
constexpr uint16_t kMoreFragments = 0x2000;
constexpr uint16_t kOffsetBits = 0x1fff;

}  // namespace

std::optional<Datagram> ParseIpv4(std::string_view bytes, Extent extent) {
  if (bytes.size() < kIpv4HeaderSize || Get8(bytes, 0) >> 4 != 4) return std::nullopt;
  const size_t header = size_t{4} * (Get8(bytes, 0) & 0xf);
  const size_t total = Get16(bytes, 2);
  if (header < kIpv4HeaderSize || header > bytes.size() || total < header) return std::nullopt;
  if (extent == Extent::kWhole &&
      (total > bytes.size() || Sum(bytes.substr(0, header)) != kRightSum)) {
    return std::nullopt;
  }
  Datagram datagram{
      {GetAddress(bytes, 12, 4), GetAddress(bytes, 16, 4), Get8(bytes, 9), Get8(bytes, 8)},
      bytes.substr(header, total - header),
      bytes.substr(0, total)};
  if (const uint16_t place = Get16(bytes, 6); (place & (kMoreFragments | kOffsetBits)) != 0) {
    datagram.fragment = {Get16(bytes, 4), size_t{8} * (place & kOffsetBits),
                         (place & kMoreFragments) != 0};
  }
  return datagram;
}

std::string Ipv4Header(const Envelope& envelope, size_t size,
                       const std::optional<Fragment>& fragment) {
  std::string header;
  header.reserve(kIpv4HeaderSize);
  Put16(header, 0x4500);
  Put16(header, kIpv4HeaderSize + size);
  // What cannot be split needs no number (RFC 6864).
  Put16(header, fragment ? fragment->id : 0);
  Put16(header,
        fragment ? fragment->offset / 8 | (fragment->more ? kMoreFragments : 0) : kDoNotFragment);
  Put8(header, envelope.hops);
  Put8(header, envelope.protocol);
  Put16(header, 0);
  header += BytesOf(envelope.source);
  header += BytesOf(envelope.destination);
  Set16(header, 10, ~Sum(header));
  return header;
}

}  // namespace picket::packet
