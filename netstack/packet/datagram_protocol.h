// What UDP and ICMP's echoes have in common: ports that send and hear whole datagrams.
#pragma once

#include "netstack/packet/ip_output.h"
#include "netstack/packet/ports.h"

namespace picket::packet {

class DatagramProtocol {
 public:
  DatagramProtocol(Context& context, IpOutput& output, Transport transport)
      : output_(output), ports_(context, transport) {}
  virtual ~DatagramProtocol() = default;

  // With a peer, an address that is not given is chosen.
  Result<Port> Open(Binding binding);
  // Without `source`, it comes from the port's address, or else from the route's.
  Result<> Send(const Binding& port, const Endpoint& peer, std::string_view bytes,
                IpAddress source = {});

 protected:
  // Sets the protocol, and returns the payload.
  virtual Result<std::string> Wrap(Envelope& envelope, uint16_t port, uint16_t peer_port,
                                   std::string_view bytes) = 0;
  void PassOn(const Complaint& complaint, uint16_t port, uint16_t peer_port);

  IpOutput& output() { return output_; }
  const PortTable& ports() const { return ports_; }

 private:
  IpOutput& output_;
  PortTable ports_;
};

}  // namespace picket::packet
