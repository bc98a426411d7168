// The kernel's end of a netlink socket. Pure: requests are hostile bytes, and change nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "netstack/info/interfaces.h"
#include "netstack/info/sockets.h"

namespace picket::netstack::info {

// No reply is longer: C libraries read them with a buffer of one page.
inline constexpr size_t kMaxNetlinkDatagram = 3776;
// Further requests in one datagram are dropped, which bounds the work that one call can cause.
inline constexpr size_t kMaxNetlinkRequests = 16;

// Answers one datagram that the guest sent on a socket of `protocol`, bound to `port_id`. Returns
// the datagrams to queue on that socket, in order; their sender is port 0. NETLINK_ROUTE and
// NETLINK_SOCK_DIAG are understood. A request for a change gets EPERM. A second dump in the same
// datagram gets EBUSY.
std::vector<std::string> AnswerNetlink(int protocol, std::string_view datagram, uint32_t port_id,
                                       const Network& network, const SocketLister& sockets);

}  // namespace picket::netstack::info
