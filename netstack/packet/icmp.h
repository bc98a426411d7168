// ICMP of both versions (RFC 792, RFC 4443): echoes and errors. Redirects are not followed.
//
// An echo port is as Linux's: it sends and hears whole ICMP messages, and its number is put in as
// their identifier.
#pragma once

#include "netstack/packet/datagram_protocol.h"

namespace picket::packet {

inline uint8_t IcmpFor(const IpAddress& address) { return address.is_v4() ? kIcmp : kIcmp6; }

// Nothing unless it is a sound error message that says a datagram did not arrive.
std::optional<Complaint> ParseComplaint(const Datagram& datagram);
// The same for one of ours that was never sent.
std::optional<Complaint> ComplaintAbout(std::string_view bytes, bool v4, int error);

class Icmp : public DatagramProtocol {
 public:
  Icmp(Context& context, IpOutput& output)
      : DatagramProtocol(context, output, Transport::kEcho), context_(context) {}

  // Answers a request, or passes a reply on.
  void OnEcho(const Datagram& datagram);
  void OnComplaint(const Complaint& complaint);
  // Says that nobody has its port, unless that has been said too often of late.
  void RefusePort(const Datagram& datagram);

 private:
  Result<std::string> Wrap(Envelope& envelope, uint16_t port, uint16_t peer_port,
                           std::string_view bytes) override;
  void Answer(const Datagram& datagram, std::string message);

  Context& context_;
  Time errors_paid_until_;
};

}  // namespace picket::packet
