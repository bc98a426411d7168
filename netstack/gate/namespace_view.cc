#include "netstack/gate/namespace_view.h"

#include <linux/rtnetlink.h>

#include <algorithm>
#include <map>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/netlink.h"
#include "netstack/gate/sockets.h"

namespace picket::gate {
namespace {

using Description = wire::NetworkDescription;
using Attributes = std::map<uint16_t, std::string>;

constexpr size_t kMaxDump = 32768;  // The kernel puts no more in one datagram.
constexpr size_t kMaxRouteAnswer = 1024;
constexpr int kMaxDefaultRoutes = 64;
constexpr int kMaxStaleChanges = 4096;

Attributes AttributesIn(std::string_view bytes) {
  Attributes attributes;
  while (bytes.size() >= sizeof(rtattr)) {
    const auto head = Decode<rtattr>(bytes);
    if (head.rta_len < sizeof head || head.rta_len > bytes.size()) break;
    attributes[head.rta_type] = bytes.substr(sizeof head, head.rta_len - sizeof head);
    bytes.remove_prefix(std::min<size_t>(RTA_ALIGN(head.rta_len), bytes.size()));
  }
  return attributes;
}

template <typename Fixed>
Result<> Dump(int socket, uint16_t type, absl::FunctionRef<void(Fixed, Attributes)> each) {
  TRY(Send(socket, NetlinkRequest(type, NLM_F_DUMP, Encode(Fixed{}))));
  std::vector<char> buffer(kMaxDump);
  while (true) {
    // The kernel writes the next part during each read, so there is never a wait.
    std::string_view rest = TRY(Receive(socket, buffer));
    while (rest.size() >= sizeof(nlmsghdr)) {
      const auto head = Decode<nlmsghdr>(rest);
      if (head.nlmsg_type == NLMSG_DONE) return Ok{};
      if (head.nlmsg_type == NLMSG_ERROR || head.nlmsg_len < NLMSG_LENGTH(sizeof(Fixed))) {
        return Errno{EIO};
      }
      const std::string_view body = rest.substr(sizeof head, head.nlmsg_len - sizeof head);
      each(Decode<Fixed>(body), AttributesIn(body.substr(std::min(sizeof(Fixed), body.size()))));
      rest.remove_prefix(std::min<size_t>(NLMSG_ALIGN(head.nlmsg_len), rest.size()));
    }
  }
}

bool IsIp(int family) { return family == AF_INET || family == AF_INET6; }

Description::Interface* FindInterface(Description& network, uint32_t index) {
  for (Description::Interface& interface : *network.mutable_interfaces()) {
    if (static_cast<uint32_t>(interface.index()) == index) return &interface;
  }
  return nullptr;
}

Result<> ReadLinks(int socket, Description& network) {
  return Dump<ifinfomsg>(socket, RTM_GETLINK, [&](ifinfomsg link, Attributes attributes) {
    if (network.interfaces_size() >= NamespaceView::kMaxInterfaces) return;
    Description::Interface& interface = *network.add_interfaces();
    interface.set_index(link.ifi_index);
    interface.set_name(attributes[IFLA_IFNAME].substr(0, attributes[IFLA_IFNAME].find('\0')));
    interface.set_type(link.ifi_type);
    interface.set_flags(link.ifi_flags);
    interface.set_mtu(Decode<uint32_t>(attributes[IFLA_MTU]));
    interface.set_hardware_address(attributes[IFLA_ADDRESS]);
  });
}

Result<> ReadAddresses(int socket, Description& network) {
  int count = 0;
  return Dump<ifaddrmsg>(socket, RTM_GETADDR, [&](ifaddrmsg own, Attributes attributes) {
    Description::Interface* interface = FindInterface(network, own.ifa_index);
    if (interface == nullptr || !IsIp(own.ifa_family)) return;
    if (++count > NamespaceView::kMaxAddresses) return;
    Description::Prefix& prefix = *interface->add_addresses();
    // Where there are both, the other is the far end of a link.
    prefix.set_address(attributes[attributes.contains(IFA_LOCAL) ? IFA_LOCAL : IFA_ADDRESS]);
    prefix.set_length(own.ifa_prefixlen);
  });
}

// A route with several next hops is shown with its first.
void TakeFirstHop(Attributes& attributes) {
  const std::string hops = attributes[RTA_MULTIPATH];
  const auto hop = Decode<rtnexthop>(hops);
  if (hop.rtnh_len < sizeof hop || hop.rtnh_len > hops.size()) return;
  attributes[RTA_OIF] = Encode(hop.rtnh_ifindex);
  attributes.merge(AttributesIn(hops.substr(sizeof hop, hop.rtnh_len - sizeof hop)));
}

Result<> ReadRoutes(int socket, Description& network) {
  return Dump<rtmsg>(socket, RTM_GETROUTE, [&](rtmsg fixed, Attributes attributes) {
    const int most = NamespaceView::kMaxRoutes + (fixed.rtm_dst_len == 0 ? kMaxDefaultRoutes : 0);
    if (!IsIp(fixed.rtm_family) || fixed.rtm_type != RTN_UNICAST ||
        (fixed.rtm_flags & RTM_F_CLONED) != 0 || network.routes_size() >= most) {
      return;
    }
    TakeFirstHop(attributes);
    attributes[RTA_DST].resize(fixed.rtm_family == AF_INET ? 4 : 16);
    Description::Route& route = *network.add_routes();
    route.mutable_destination()->set_address(attributes[RTA_DST]);
    route.mutable_destination()->set_length(fixed.rtm_dst_len);
    route.set_gateway(attributes[RTA_GATEWAY]);
    route.set_source(attributes[RTA_PREFSRC]);
    route.set_interface(Decode<int32_t>(attributes[RTA_OIF]));
    route.set_table(fixed.rtm_table);
    route.set_metric(Decode<uint32_t>(attributes[RTA_PRIORITY]));
  });
}

}  // namespace

Result<NamespaceView> NamespaceView::Open() {
  NamespaceView view;
  view.queries_ = TRY(Own(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE)));
  view.changes_ = TRY(Own(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE)));
  const sockaddr_nl groups{.nl_family = AF_NETLINK,
                           .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR |
                                        RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE};
  TRY(Succeeded(
      bind(view.changes_.get(), reinterpret_cast<const sockaddr*>(&groups), sizeof groups)));
  return view;
}

Result<Description> NamespaceView::Describe(Poller& poller, Source source) const {
  for (int i = 0; i < kMaxStaleChanges && !Receive(changes_.get(), {}).Is(EAGAIN); ++i) {
  }
  TRY(poller.Set(changes_.get(), {source}, EPOLLIN | EPOLLONESHOT));
  Description network;
  TRY(ReadLinks(queries_.get(), network));
  TRY(ReadAddresses(queries_.get(), network));
  TRY(ReadRoutes(queries_.get(), network));
  return network;
}

Result<packet::Route> NamespaceView::RouteBy(int interface, const policy::IpAddress& destination,
                                             bool forced) const {
  const std::string address = destination.ToBytes();
  const rtmsg question{.rtm_family = static_cast<uint8_t>(destination.is_v4() ? AF_INET : AF_INET6),
                       .rtm_dst_len = static_cast<uint8_t>(8 * address.size())};
  std::string body = Encode(question) + NetlinkAttribute(RTA_DST, address);
  if (forced) body += NetlinkAttribute(RTA_OIF, Encode(interface));
  TRY(Send(queries_.get(), NetlinkRequest(RTM_GETROUTE, 0, body)));

  std::array<char, kMaxRouteAnswer> buffer;
  const std::string_view answer = TRY(Receive(queries_.get(), buffer));
  if (answer.size() < NLMSG_LENGTH(sizeof(rtmsg))) return Errno{EIO};
  if (Decode<nlmsghdr>(answer).nlmsg_type == NLMSG_ERROR) {
    return Errno{-Decode<int>(answer.substr(NLMSG_HDRLEN))};
  }
  Attributes attributes = AttributesIn(answer.substr(NLMSG_LENGTH(sizeof(rtmsg))));
  const auto source = policy::IpAddress::FromBytes(attributes[RTA_PREFSRC]);
  // The last is a gateway of the other family.
  if (Decode<rtmsg>(answer.substr(NLMSG_HDRLEN)).rtm_type != RTN_UNICAST || !source ||
      attributes.contains(RTA_VIA)) {
    return Errno{ENETUNREACH};
  }
  if (Decode<int>(attributes[RTA_OIF]) != interface) return Errno{EXDEV};
  return packet::Route{policy::IpAddress::FromBytes(attributes[RTA_GATEWAY]).value_or(destination),
                       *source, Decode<uint32_t>(AttributesIn(attributes[RTA_METRICS])[RTAX_MTU])};
}

}  // namespace picket::gate
