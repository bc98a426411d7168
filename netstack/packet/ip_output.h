// Sends datagrams of either version: finds the route, and keeps to the path's MTU (RFC 1191 and
// RFC 8201).
#pragma once

#include <map>

#include "netstack/packet/datagram.h"
#include "netstack/packet/neighbours.h"

namespace picket::packet {

size_t IpHeaderSize(const IpAddress& address);

class IpOutput {
 public:
  static constexpr size_t kMaxPaths = 1024;

  IpOutput(Context& context, Neighbours& neighbours) : context_(context), neighbours_(neighbours) {}

  // Its `mtu` is the path's.
  Result<Route> RouteTo(const IpAddress& destination);
  // `frame` is the payload. Unless it has an offload, it is sent in fragments if need be.
  Result<> Send(const Envelope& envelope, Frame frame);
  // For a complaint that its transport has recognised.
  void LowerPathMtu(const IpAddress& destination, uint32_t mtu);

 private:
  struct Path {
    uint32_t mtu = 0;
    Time until;
  };

  void SendOne(const Route& route, const Envelope& envelope, Frame frame,
               const std::optional<Fragment>& fragment);

  Context& context_;
  Neighbours& neighbours_;
  std::map<IpAddress, Path> paths_;
};

}  // namespace picket::packet
