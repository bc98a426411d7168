// Connections and UDP flows of Picket's own TCP/IP, as Streams.
#pragma once

#include "netstack/gate/packet_uplink.h"
#include "netstack/gate/stream.h"

namespace picket::gate {

// `placeholder`, if any, keeps the connection's port from the kernel's other users.
std::unique_ptr<Stream> PacketStreamOf(packet::Tcp::Handle connection, OwnedFd placeholder = {});

Result<std::unique_ptr<Stream>> OpenPacketFlow(PacketUplink& uplink, const Endpoint& peer);

}  // namespace picket::gate
