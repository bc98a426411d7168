// SYN cookies (RFC 4987): a first sequence number that holds all that is needed of a SYN, so that
// nothing is kept until the peer answers. One is good for a minute or two.
#pragma once

#include "netstack/packet/tcp/segment.h"

namespace picket::packet {

uint32_t CookieFor(const Context& context, const Tuple& tuple, const Segment& syn);
// The SYN, if `ack` is the answer to a cookie of ours. Its MSS may have been rounded down.
std::optional<Segment> SynOfCookie(const Context& context, const Tuple& tuple, const Segment& ack);

}  // namespace picket::packet
