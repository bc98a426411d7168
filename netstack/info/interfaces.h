// The sandbox's network interfaces, addresses and routes. They are made up, except for a
// container, whose are a copy of its namespace's.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace picket::netstack::info {

struct Address {
  int family = AF_INET;             // Or AF_INET6.
  std::array<uint8_t, 16> bytes{};  // In network order. IPv4 takes the first four.

  size_t size() const { return family == AF_INET ? 4 : 16; }
  bool IsUnspecified() const { return bytes == std::array<uint8_t, 16>{}; }
  bool IsLinkLocal() const {
    return family == AF_INET6 && bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80;
  }
  bool operator==(const Address&) const = default;
};

struct Prefix {
  Address address;
  uint8_t length = 0;

  Address Mask() const;
  Address First() const;
  bool Contains(const Address& other) const;
};

inline constexpr int kLoopbackIndex = 1;
inline constexpr Address kLoopback4{AF_INET, {127, 0, 0, 1}};
inline constexpr Address kLoopback6{AF_INET6, {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}};

// The interface that stands for the gate. A connection to the outside has one of its addresses as
// its source, and one from the outside has the gateway's.
inline constexpr int kUplinkIndex = 2;
inline constexpr Address kUplink4{AF_INET, {10, 0, 2, 15}};
inline constexpr Address kGateway4{AF_INET, {10, 0, 2, 2}};
inline constexpr Address kUplink6{
    AF_INET6, {0xfd, 0x70, 0x69, 0x63, 0x6b, 0x65, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x15}};
inline constexpr Address kGateway6{
    AF_INET6, {0xfd, 0x70, 0x69, 0x63, 0x6b, 0x65, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2}};

inline constexpr uint32_t kTransmitQueueLength = 1000;

struct Interface {
  int index = 0;
  std::string name;
  uint16_t type = 0;   // ARPHRD_*.
  uint32_t flags = 0;  // IFF_*.
  uint32_t mtu = 0;
  std::array<uint8_t, 6> hardware_address{};
  std::vector<Prefix> addresses;

  bool IsLoopback() const { return index == kLoopbackIndex; }
  // For one of its addresses. Unspecified if there is none.
  Address Broadcast(const Prefix& own) const;
};

inline constexpr uint8_t kMainTable = 254;

struct Route {
  Prefix destination;
  Address gateway;  // Unspecified if the destination is on the link.
  Address source;   // May be unspecified: see Network::SourceBy.
  int interface = 0;
  uint8_t table = kMainTable;
  uint32_t metric = 0;
};

struct Network {
  std::vector<Interface> interfaces;
  std::vector<Route> routes;  // Of two that match alike, the better is first.

  // These return null if there is none.
  const Interface* FindByIndex(int index) const;
  const Interface* FindByName(std::string_view name) const;
  const Interface* Owner(const Address& address) const;  // lo owns all of 127.0.0.0/8.
  // Rules are not known, so another table counts only if the main one has no route.
  const Route* RouteTo(const Address& address) const;

  // The address that traffic to `destination` comes from. Unspecified if there is none.
  Address SourceBy(const Route& route, const Address& destination) const;
};

// `lo`, and with a gate also `eth0` and default routes: programs that ask whether there is a
// network (AI_ADDRCONFIG) then hear that there is.
Network SandboxNetwork(bool has_gate);

}  // namespace picket::netstack::info
