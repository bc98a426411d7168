// ARP for IPv4 over Ethernet (RFC 826).
#pragma once

#include "netstack/packet/types.h"

namespace picket::packet {

struct ArpMessage {
  bool request = false;
  Mac sender_mac{};
  IpAddress sender;
  Mac target_mac{};
  IpAddress target;
};

std::optional<ArpMessage> ParseArp(std::string_view bytes);
std::string BuildArp(const ArpMessage& message);

}  // namespace picket::packet
