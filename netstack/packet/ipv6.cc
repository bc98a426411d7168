#include "netstack/packet/ipv6.h"

#include "netstack/packet/bytes.h"

namespace picket::packet {
namespace {

constexpr uint8_t kHopOptions = 0;
constexpr uint8_t kRouting = 43;
constexpr uint8_t kFragmentHeader = 44;
constexpr uint8_t kDestinationOptions = 60;
constexpr size_t kExtensionUnit = 8;

bool IsExtension(uint8_t protocol) {
  return protocol == kHopOptions || protocol == kRouting || protocol == kFragmentHeader ||
         protocol == kDestinationOptions;
}

// We know none. The top two bits of each say whether it may be passed over.
bool MayIgnoreOptions(std::string_view options) {
  while (!options.empty()) {
    const uint8_t type = Get8(options, 0);
    if (type >> 6 != 0 || (type != 0 && options.size() < 2)) return false;
    const size_t size = type == 0 ? 1 : 2 + Get8(options, 1);
    if (size > options.size()) return false;
    options.remove_prefix(size);
  }
  return true;
}

}  // namespace

std::optional<Datagram> ParseIpv6(std::string_view bytes, Extent extent) {
  if (bytes.size() < kIpv6HeaderSize || Get8(bytes, 0) >> 4 != 6) return std::nullopt;
  const size_t size = Get16(bytes, 4);
  if (extent == Extent::kWhole && kIpv6HeaderSize + size > bytes.size()) return std::nullopt;
  Datagram datagram{
      {GetAddress(bytes, 8, 16), GetAddress(bytes, 24, 16), Get8(bytes, 6), Get8(bytes, 7)},
      bytes.substr(kIpv6HeaderSize, size),
      bytes.substr(0, kIpv6HeaderSize + size)};
  // A mapped address would pass for the IPv4 one.
  if (datagram.source.is_v4() || datagram.destination.is_v4()) return std::nullopt;
  if (!SkipExtensions(datagram)) return std::nullopt;
  return datagram;
}

bool SkipExtensions(Datagram& datagram) {
  while (IsExtension(datagram.protocol) && !datagram.fragment) {
    const std::string_view bytes = datagram.payload;
    if (bytes.size() < kExtensionUnit) return false;
    size_t size = (Get8(bytes, 1) + 1) * kExtensionUnit;
    if (datagram.protocol == kFragmentHeader) {
      size = kFragmentHeaderSize;
      const uint16_t place = Get16(bytes, 2);
      const Fragment fragment{Get32(bytes, 4), place & ~size_t{7}, (place & 1) != 0};
      // One that is all there is has nothing to do with others of its number (RFC 6946).
      if (fragment.offset != 0 || fragment.more) datagram.fragment = fragment;
    } else if (datagram.protocol == kRouting) {
      if (size > bytes.size() || Get8(bytes, 3) != 0) return false;  // Or it has further to go.
    } else if (size > bytes.size() || !MayIgnoreOptions(bytes.substr(2, size - 2))) {
      return false;
    }
    datagram.protocol = Get8(bytes, 0);
    datagram.payload.remove_prefix(size);
  }
  return true;
}

std::string Ipv6Header(const Envelope& envelope, size_t size,
                       const std::optional<Fragment>& fragment) {
  std::string header;
  header.reserve(kIpv6HeaderSize + kFragmentHeaderSize);
  Put32(header, uint32_t{6} << 28);
  Put16(header, size + (fragment ? kFragmentHeaderSize : 0));
  Put8(header, fragment ? kFragmentHeader : envelope.protocol);
  Put8(header, envelope.hops);
  header += BytesOf(envelope.source);
  header += BytesOf(envelope.destination);
  if (fragment) {
    Put16(header, envelope.protocol << 8);
    Put16(header, fragment->offset | (fragment->more ? 1 : 0));
    Put32(header, fragment->id);
  }
  return header;
}

}  // namespace picket::packet
