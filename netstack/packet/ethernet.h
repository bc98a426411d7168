// Ethernet II frames, without their check sequence.
#pragma once

#include "netstack/packet/types.h"

namespace picket::packet {

enum class EtherType : uint16_t { kIpv4 = 0x0800, kArp = 0x0806, kIpv6 = 0x86dd };

inline constexpr size_t kEthernetHeaderSize = 14;
inline constexpr Mac kBroadcast = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff};

struct EthernetFrame {
  Mac destination{};
  Mac source{};
  EtherType type = EtherType::kIpv4;
  std::string_view payload;  // May end in padding.
};

std::optional<EthernetFrame> ParseEthernet(std::string_view bytes);
std::string EthernetHeader(const Mac& destination, const Mac& source, EtherType type);

// Multicast or broadcast.
inline bool IsGroup(const Mac& mac) { return (mac[0] & 1) != 0; }

}  // namespace picket::packet
