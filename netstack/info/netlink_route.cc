// NETLINK_ROUTE: links, addresses and routes.

#include <linux/if.h>
#include <linux/rtnetlink.h>

#include <limits>

#include "netstack/info/netlink_message.h"

namespace picket::netstack::info {
namespace {

// Types come in fours: new, delete, get, set.
bool IsGet(uint16_t type) { return type % 4 == RTM_GETLINK % 4; }

// A family that has no dump of its own gets that of all.
bool Wants(uint8_t asked, int family) {
  return asked == family || (asked != AF_INET && asked != AF_INET6);
}

Message LinkMessage(const Interface& interface) {
  Message message(RTM_NEWLINK, ifinfomsg{.ifi_type = interface.type,
                                         .ifi_index = interface.index,
                                         .ifi_flags = interface.flags});
  message.AddText(IFLA_IFNAME, interface.name);
  message.AddNumber(IFLA_TXQLEN, kTransmitQueueLength);
  uint8_t state = interface.IsLoopback() ? IF_OPER_UNKNOWN : IF_OPER_UP;
  if ((interface.flags & IFF_RUNNING) == 0) state = IF_OPER_DOWN;
  message.AddBytes(IFLA_OPERSTATE, BytesOf(state));
  message.AddBytes(IFLA_LINKMODE, BytesOf(uint8_t{IF_LINK_MODE_DEFAULT}));
  message.AddNumber(IFLA_MTU, interface.mtu);
  message.AddNumber(IFLA_GROUP, 0);
  message.AddText(IFLA_QDISC, "noqueue");
  message.AddBytes(IFLA_ADDRESS, BytesOf(interface.hardware_address));
  message.AddBytes(IFLA_BROADCAST, std::string(interface.hardware_address.size(),
                                               interface.IsLoopback() ? '\0' : '\xff'));
  // Nothing is counted, but callers of getifaddrs follow ifa_data without looking.
  message.AddBytes(IFLA_STATS, BytesOf(rtnl_link_stats{}));
  return message;
}

Message AddressMessage(const Interface& interface, const Prefix& own) {
  constexpr uint32_t kForever = std::numeric_limits<uint32_t>::max();
  uint8_t scope = own.address.IsLinkLocal() ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE;
  if (own.Contains(kLoopback4) || own.address == kLoopback6) scope = RT_SCOPE_HOST;
  Message message(RTM_NEWADDR, ifaddrmsg{.ifa_family = static_cast<uint8_t>(own.address.family),
                                         .ifa_prefixlen = own.length,
                                         .ifa_flags = IFA_F_PERMANENT,
                                         .ifa_scope = scope,
                                         .ifa_index = static_cast<uint32_t>(interface.index)});
  message.AddAddress(IFA_ADDRESS, own.address);
  if (own.address.family == AF_INET) {
    message.AddAddress(IFA_LOCAL, own.address);
    const Address broadcast = interface.Broadcast(own);
    if (!broadcast.IsUnspecified()) message.AddAddress(IFA_BROADCAST, broadcast);
    message.AddText(IFA_LABEL, interface.name);
  }
  message.AddNumber(IFA_FLAGS, IFA_F_PERMANENT);
  message.AddBytes(IFA_CACHEINFO,
                   BytesOf(ifa_cacheinfo{.ifa_prefered = kForever, .ifa_valid = kForever}));
  return message;
}

// `type` is RTN_LOCAL or RTN_UNICAST.
Message RouteMessage(const Route& route, uint8_t type, uint32_t flags = 0) {
  const bool local = type == RTN_LOCAL;
  const bool on_link = route.gateway.IsUnspecified();
  const bool looked_up = (flags & RTM_F_CLONED) != 0;
  const auto family = static_cast<uint8_t>(route.destination.address.family);
  rtmsg fixed{.rtm_family = family,
              .rtm_dst_len = route.destination.length,
              .rtm_table = route.table,
              .rtm_type = type,
              .rtm_flags = flags};
  if (!looked_up) {
    if (local) fixed.rtm_table = RT_TABLE_LOCAL;
    fixed.rtm_protocol = on_link ? RTPROT_KERNEL : RTPROT_BOOT;
    if (on_link && family == AF_INET) fixed.rtm_scope = local ? RT_SCOPE_HOST : RT_SCOPE_LINK;
  }
  Message message(RTM_NEWROUTE, fixed);
  message.AddNumber(RTA_TABLE, fixed.rtm_table);
  if (route.destination.length > 0) message.AddAddress(RTA_DST, route.destination.address);
  if (!on_link) message.AddAddress(RTA_GATEWAY, route.gateway);
  if (!route.source.IsUnspecified()) message.AddAddress(RTA_PREFSRC, route.source);
  if (route.metric != 0) message.AddNumber(RTA_PRIORITY, route.metric);
  message.AddNumber(RTA_OIF, route.interface);
  return message;
}

Prefix Alone(const Address& address) { return {address, static_cast<uint8_t>(address.size() * 8)}; }

Messages DumpLinks(const Network& network, uint8_t family) {
  Messages messages;
  if (family == AF_BRIDGE) return messages;
  for (const Interface& interface : network.interfaces) messages.push_back(LinkMessage(interface));
  return messages;
}

Messages DumpAddresses(const Network& network, uint8_t asked) {
  Messages messages;
  for (const int family : {AF_INET, AF_INET6}) {
    if (!Wants(asked, family)) continue;
    for (const Interface& interface : network.interfaces) {
      for (const Prefix& own : interface.addresses) {
        if (own.address.family == family) messages.push_back(AddressMessage(interface, own));
      }
    }
  }
  return messages;
}

Messages DumpRoutes(const Network& network, uint8_t asked) {
  Messages messages;
  for (const Route& route : network.routes) {
    if (Wants(asked, route.source.family)) messages.push_back(RouteMessage(route, RTN_UNICAST));
  }
  for (const Interface& interface : network.interfaces) {
    for (const Prefix& own : interface.addresses) {
      if (!Wants(asked, own.address.family)) continue;
      const Prefix owned =
          interface.IsLoopback() ? Prefix{own.First(), own.length} : Alone(own.address);
      messages.push_back(RouteMessage({owned, {}, own.address, interface.index}, RTN_LOCAL));
    }
  }
  return messages;
}

Result<Messages> GetLink(const Request& request, const Network& network) {
  const int index = TRY(Read<ifinfomsg>(request.payload)).ifi_index;
  const Interface* interface = network.FindByIndex(index);
  if (index <= 0) {
    std::optional<std::string_view> name = request.Attribute(sizeof(ifinfomsg), IFLA_IFNAME);
    if (!name) name = request.Attribute(sizeof(ifinfomsg), IFLA_ALT_IFNAME);
    if (!name) return Errno{EINVAL};
    interface = network.FindByName(name->substr(0, name->find('\0')));
  }
  if (interface == nullptr) return Errno{ENODEV};
  return Messages{LinkMessage(*interface)};
}

Result<Messages> GetRoute(const Request& request, const Network& network) {
  Address target{TRY(Read<rtmsg>(request.payload)).rtm_family};
  if (target.family != AF_INET && target.family != AF_INET6) return Errno{EOPNOTSUPP};
  if (const auto bytes = request.Attribute(sizeof(rtmsg), RTA_DST)) {
    if (bytes->size() != target.size()) return Errno{EINVAL};
    std::memcpy(target.bytes.data(), bytes->data(), bytes->size());
  }
  const Address& loopback = target.family == AF_INET ? kLoopback4 : kLoopback6;
  if (target.IsUnspecified()) target = loopback;
  if (const Interface* owner = network.Owner(target)) {
    const Route local{Alone(target), {}, owner->IsLoopback() ? loopback : target, kLoopbackIndex};
    return Messages{RouteMessage(local, RTN_LOCAL, RTM_F_CLONED)};
  }
  const Route* route = network.RouteTo(target);
  if (route == nullptr) return Errno{ENETUNREACH};
  const Route found{Alone(target), route->gateway, network.SourceBy(*route, target),
                    route->interface};
  return Messages{RouteMessage(found, RTN_UNICAST, RTM_F_CLONED)};
}

}  // namespace

Result<Messages> AnswerRoute(const Request& request, const Network& network) {
  const uint16_t type = request.header.nlmsg_type;
  if (type > RTM_MAX) return Errno{EOPNOTSUPP};
  if (!IsGet(type)) return Errno{EPERM};
  if (request.IsDump()) {
    const uint8_t family = TRY(Read<rtgenmsg>(request.payload)).rtgen_family;
    if (type == RTM_GETLINK) return DumpLinks(network, family);
    if (type == RTM_GETADDR) return DumpAddresses(network, family);
    if (type == RTM_GETROUTE) return DumpRoutes(network, family);
    return Messages{};  // There are no neighbours, rules, queueing disciplines or the like.
  }
  if (type == RTM_GETLINK) return GetLink(request, network);
  if (type == RTM_GETROUTE) return GetRoute(request, network);
  return Errno{EOPNOTSUPP};
}

}  // namespace picket::netstack::info
