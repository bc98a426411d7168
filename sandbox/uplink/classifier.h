// The programs that tell the gate's frames from the kernel's, by the port table (wire/uplink.h).
//
//   The gate's    TCP and UDP to a marked port, ICMP errors about one, and marked echoes.
//   Both get      ARP, neighbour discovery, and fragments that are not the first, which have no
//   port. The kernel's  The rest, with all multicast and all that is for a VLAN.
#pragma once

#include "base/fd.h"
#include "base/result.h"

namespace picket::sandbox {

// For the packet socket: keeps what the gate gets.
Result<OwnedFd> LoadSocketClassifier(int port_table);
// For the interface, which asks after the socket has: drops what the gate alone gets.
Result<OwnedFd> LoadIngressClassifier(int port_table);
// For the loopback. `doorbell` is a ring buffer.
Result<OwnedFd> LoadDoorbellClassifier(int port_table, int doorbell);

}  // namespace picket::sandbox
