// The IPv6 header and its extensions (RFC 8200).
#pragma once

#include "netstack/packet/datagram.h"

namespace picket::packet {

inline constexpr size_t kIpv6HeaderSize = 40;
inline constexpr size_t kFragmentHeaderSize = 8;

std::optional<Datagram> ParseIpv6(std::string_view bytes, Extent extent = Extent::kWhole);
// Moves the payload past its extension headers, stopping after that of a fragment. False if the
// datagram is to be dropped.
bool SkipExtensions(Datagram& datagram);

// `size` is the payload's.
std::string Ipv6Header(const Envelope& envelope, size_t size,
                       const std::optional<Fragment>& fragment = std::nullopt);

}  // namespace picket::packet
