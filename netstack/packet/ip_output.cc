#include "netstack/packet/ip_output.h"

#include <algorithm>

#include "netstack/packet/ipv4.h"
#include "netstack/packet/ipv6.h"

namespace picket::packet {
namespace {

constexpr Duration kPathMemory = std::chrono::minutes(10);

// The first is Linux's. Believing less would let a forged error make every segment tiny.
uint32_t LeastMtu(const IpAddress& address) { return address.is_v4() ? 552 : 1280; }

}  // namespace

size_t IpHeaderSize(const IpAddress& address) {
  return address.is_v4() ? kIpv4HeaderSize : kIpv6HeaderSize;
}

Result<Route> IpOutput::RouteTo(const IpAddress& destination) {
  Route route = TRY(context_.outside.RouteTo(destination));
  if (route.mtu == 0 || route.mtu > context_.interface.mtu) route.mtu = context_.interface.mtu;
  if (const auto path = paths_.find(destination); path != paths_.end()) {
    if (context_.now < path->second.until) route.mtu = std::min(route.mtu, path->second.mtu);
  }
  route.mtu = std::clamp<uint32_t>(route.mtu, LeastMtu(destination), kMaxDatagram);
  return route;
}

Result<> IpOutput::Send(const Envelope& envelope, Frame frame) {
  if (envelope.v4() != envelope.destination.is_v4()) return Errno{ENETUNREACH};
  if (!context_.interface.Has(envelope.source)) return Errno{EADDRNOTAVAIL};
  const Route route = TRY(RouteTo(envelope.destination));
  const size_t header = IpHeaderSize(envelope.source);
  const size_t size = frame.size();
  if (size > kMaxDatagram - (envelope.v4() ? header : 0)) return Errno{EMSGSIZE};
  if (frame.offload || header + size <= route.mtu) {
    SendOne(route, envelope, std::move(frame), std::nullopt);
    return Ok{};
  }
  frame.Flatten();
  const size_t step = (route.mtu - header - (envelope.v4() ? 0 : kFragmentHeaderSize)) / 8 * 8;
  const auto id = static_cast<uint32_t>(context_.Random());
  for (size_t offset = 0; offset < size; offset += step) {
    SendOne(route, envelope, {frame.head.substr(offset, step)},
            Fragment{id, offset, offset + step < size});
  }
  return Ok{};
}

void IpOutput::SendOne(const Route& route, const Envelope& envelope, Frame frame,
                       const std::optional<Fragment>& fragment) {
  frame.Prepend((envelope.v4() ? Ipv4Header : Ipv6Header)(envelope, frame.size(), fragment));
  neighbours_.Send(route.next_hop, envelope.source, std::move(frame));
}

void IpOutput::LowerPathMtu(const IpAddress& destination, uint32_t mtu) {
  const Result<Route> route = RouteTo(destination);
  if (!route.ok() || mtu >= route->mtu) return;
  if (paths_.size() >= kMaxPaths && !paths_.contains(destination)) {
    paths_.erase(
        std::ranges::min_element(paths_, {}, [](const auto& entry) { return entry.second.until; }));
  }
  paths_[destination] = {mtu, context_.now + kPathMemory};
}

}  // namespace picket::packet
