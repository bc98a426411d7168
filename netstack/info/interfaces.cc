#include "netstack/info/interfaces.h"

#include <net/if.h>
#include <net/if_arp.h>

#include <algorithm>
#include <optional>

namespace picket::netstack::info {
namespace {

constexpr uint32_t kLowerUp = 1U << 16;  // IFF_LOWER_UP, whose header clashes with <net/if.h>.
constexpr uint32_t kWorking = IFF_UP | IFF_RUNNING | kLowerUp;

Interface Loopback() {
  return {.index = kLoopbackIndex,
          .name = "lo",
          .type = ARPHRD_LOOPBACK,
          .flags = kWorking | IFF_LOOPBACK,
          .mtu = 65536,
          .addresses = {{kLoopback4, 8}, {kLoopback6, 128}}};
}

// It claims neither broadcast nor multicast, since the gate carries neither.
Interface Uplink() {
  return {.index = kUplinkIndex,
          .name = "eth0",
          .type = ARPHRD_ETHER,
          .flags = kWorking | IFF_NOARP,
          .mtu = 1500,
          .hardware_address = {0x02, 0, 10, 0, 2, 15},  // Locally administered.
          .addresses = {{kUplink4, 24}, {kUplink6, 64}}};
}

}  // namespace

Address Prefix::Mask() const {
  Address mask{address.family};
  for (size_t bit = 0; bit < length; ++bit) mask.bytes.at(bit / 8) |= 0x80U >> (bit % 8);
  return mask;
}

Address Prefix::First() const {
  Address first = Mask();
  for (size_t i = 0; i < address.size(); ++i) first.bytes[i] &= address.bytes[i];
  return first;
}

bool Prefix::Contains(const Address& other) const {
  return other.family == address.family && Prefix{other, length}.First() == First();
}

Address Interface::Broadcast(const Prefix& own) const {
  constexpr int kLongestWithOne = 30;
  if (own.address.family != AF_INET || (flags & IFF_BROADCAST) == 0 ||
      own.length > kLongestWithOne) {
    return {};
  }
  Address last = own.address;
  const Address mask = own.Mask();
  for (size_t i = 0; i < last.size(); ++i) last.bytes[i] |= ~mask.bytes[i];
  return last;
}

const Interface* Network::FindByIndex(int index) const {
  const auto found = std::ranges::find(interfaces, index, &Interface::index);
  return found == interfaces.end() ? nullptr : &*found;
}

const Interface* Network::FindByName(std::string_view name) const {
  const auto found = std::ranges::find(interfaces, name, &Interface::name);
  return found == interfaces.end() ? nullptr : &*found;
}

const Interface* Network::Owner(const Address& address) const {
  for (const Interface& interface : interfaces) {
    for (const Prefix& own : interface.addresses) {
      if (interface.IsLoopback() ? own.Contains(address) : own.address == address) {
        return &interface;
      }
    }
  }
  return nullptr;
}

const Route* Network::RouteTo(const Address& address) const {
  const auto rank = [](const Route& route) {
    return std::pair(route.table == kMainTable, route.destination.length);
  };
  const Route* best = nullptr;
  for (const Route& route : routes) {
    if (!route.destination.Contains(address)) continue;
    if (best == nullptr || rank(route) > rank(*best)) best = &route;
  }
  return best;
}

Address Network::SourceBy(const Route& route, const Address& destination) const {
  if (!route.source.IsUnspecified()) return route.source;
  const Address& next_hop = route.gateway.IsUnspecified() ? destination : route.gateway;
  Address best{destination.family};
  std::optional<std::array<bool, 3>> best_rank;
  for (const Interface& interface : interfaces) {
    for (const Prefix& own : interface.addresses) {
      if (interface.IsLoopback() || own.address.family != destination.family) continue;
      const std::array rank = {own.address.IsLinkLocal() == destination.IsLinkLocal(),
                               interface.index == route.interface, own.Contains(next_hop)};
      if (best_rank && rank <= *best_rank) continue;
      best = own.address;
      best_rank = rank;
    }
  }
  return best;
}

Network SandboxNetwork(bool has_gate) {
  Network network{.interfaces = {Loopback()}};
  if (!has_gate) return network;
  network.interfaces.push_back(Uplink());
  network.routes = {{{Address{AF_INET}, 0}, kGateway4, kUplink4, kUplinkIndex},
                    {{Address{AF_INET6}, 0}, kGateway6, kUplink6, kUplinkIndex}};
  for (const Prefix& own : network.interfaces.back().addresses) {
    network.routes.push_back(
        {{own.First(), own.length}, Address{own.address.family}, own.address, kUplinkIndex});
  }
  return network;
}

}  // namespace picket::netstack::info
