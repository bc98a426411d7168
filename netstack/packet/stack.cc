#include "netstack/packet/stack.h"

#include <algorithm>

#include "netstack/packet/ipv4.h"
#include "netstack/packet/ipv6.h"

namespace picket::packet {

Stack::Stack(Surroundings& outside, Interface interface, const Secret& secret, Time now)
    : context_{outside, std::move(interface), secret, now} {}

void Stack::Receive(std::string_view bytes, Treatment treatment) {
  const std::optional<EthernetFrame> frame = ParseEthernet(bytes);
  if (!frame || IsGroup(frame->source)) return;
  if (frame->destination != context_.interface.mac && !IsGroup(frame->destination)) return;
  std::optional<Datagram> datagram;
  switch (frame->type) {
    case EtherType::kArp:
      if (const auto message = ParseArp(frame->payload)) neighbours_.OnArp(*message);
      return;
    case EtherType::kIpv4:
      datagram = ParseIpv4(frame->payload);
      break;
    case EtherType::kIpv6:
      datagram = ParseIpv6(frame->payload);
      break;
  }
  if (!datagram) return;
  datagram->treatment = treatment;
  OnDatagram(*datagram, *frame);
}

void Stack::OnDatagram(Datagram datagram, const EthernetFrame& frame) {
  // A program may trust a peer that seems to be its own host.
  if (!IsUnicast(datagram.source) || context_.interface.Has(datagram.source)) return;
  if (!datagram.fragment) {
    if (const auto message = ParseNeighbourMessage(datagram)) {
      return neighbours_.OnNeighbourMessage(*message, frame.source);
    }
  }
  const bool ours = context_.interface.Has(datagram.destination);
  const bool to_all = frame.destination == kBroadcast && datagram.v4() && datagram.protocol == kUdp;
  if (!(ours || to_all) || (datagram.fragment && !Reassemble(datagram))) return;

  if (datagram.protocol == kTcp) {
    tcp_.OnDatagram(datagram);
  } else if (datagram.protocol == kUdp) {
    if (!udp_.OnDatagram(datagram) && !to_all) icmp_.RefusePort(datagram);
  } else if (datagram.protocol == IcmpFor(datagram.source)) {
    if (const auto complaint = ParseComplaint(datagram)) return OnComplaint(*complaint);
    icmp_.OnEcho(datagram);
  }
}

bool Stack::Reassemble(Datagram& datagram) {
  std::optional<Reassembly::Whole> whole = reassembly_.Add(datagram, context_.now);
  if (!whole) return false;
  datagram = {{datagram.source, datagram.destination, whole->protocol, datagram.hops},
              reassembled_.emplace_back(std::move(whole->payload))};
  return datagram.v4() || (SkipExtensions(datagram) && !datagram.fragment);
}

void Stack::OnComplaint(const Complaint& complaint) {
  const uint8_t protocol = complaint.quoted.protocol;
  if (protocol == kTcp) tcp_.OnComplaint(complaint);
  if (protocol == kUdp) udp_.OnComplaint(complaint);
  if (protocol == IcmpFor(complaint.quoted.source)) icmp_.OnComplaint(complaint);
}

void Stack::Flush() {
  for (const Frame& frame : neighbours_.Expire()) {
    const bool v4 = frame.head[0] >> 4 == 4;
    if (const auto complaint = ComplaintAbout(frame.head, v4, EHOSTUNREACH))
      OnComplaint(*complaint);
  }
  reassembly_.Expire(context_.now);
  tcp_.Flush();
  reassembled_.clear();
}

Time Stack::deadline() const {
  return std::min({neighbours_.deadline(), reassembly_.deadline(), tcp_.deadline()});
}

}  // namespace picket::packet
