// The IPv4 header (RFC 791). Options are passed over, and none is sent.
#pragma once

#include "netstack/packet/datagram.h"

namespace picket::packet {

inline constexpr size_t kIpv4HeaderSize = 20;

std::optional<Datagram> ParseIpv4(std::string_view bytes, Extent extent = Extent::kWhole);
// `size` is the payload's. Routers may split a fragment further, and nothing else.
std::string Ipv4Header(const Envelope& envelope, size_t size,
                       const std::optional<Fragment>& fragment = std::nullopt);

}  // namespace picket::packet
