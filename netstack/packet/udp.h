// UDP (RFC 768).
#pragma once

#include "netstack/packet/datagram_protocol.h"

namespace picket::packet {

struct UdpDatagram {
  uint16_t source_port = 0;
  uint16_t destination_port = 0;
  std::string_view payload;
};

std::optional<UdpDatagram> ParseUdp(const Datagram& datagram);
std::string BuildUdp(const Envelope& envelope, const UdpDatagram& datagram);

class Udp : public DatagramProtocol {
 public:
  Udp(Context& context, IpOutput& output) : DatagramProtocol(context, output, Transport::kUdp) {}

  // False if it is sound, and nobody has its port.
  bool OnDatagram(const Datagram& datagram);
  void OnComplaint(const Complaint& complaint);

 private:
  Result<std::string> Wrap(Envelope& envelope, uint16_t port, uint16_t peer_port,
                           std::string_view bytes) override;
};

}  // namespace picket::packet
