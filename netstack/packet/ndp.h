// IPv6 neighbour solicitations and advertisements (RFC 4861). What routers advertise is for whoever
// gives the interface its addresses and routes.
#pragma once

#include "netstack/packet/datagram.h"

namespace picket::packet {

struct NeighbourMessage {
  IpAddress source;
  IpAddress destination;
  bool solicitation = false;
  IpAddress target;
  std::optional<Mac> mac;  // The sender's in a solicitation, else the target's.
  // Of an advertisement.
  bool solicited = false;
  bool overrides = false;
};

// Nothing if it is another ICMPv6 message, or is not valid.
std::optional<NeighbourMessage> ParseNeighbourMessage(const Datagram& datagram);
// With its IPv6 header.
std::string BuildNeighbourMessage(const NeighbourMessage& message);

// The multicast group in which `target` is asked for, and where a group is on Ethernet.
IpAddress SolicitedGroup(const IpAddress& target);
Mac MacOfGroup(const IpAddress& group);

}  // namespace picket::packet
