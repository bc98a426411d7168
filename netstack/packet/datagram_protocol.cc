#include "netstack/packet/datagram_protocol.h"

namespace picket::packet {

Result<Port> DatagramProtocol::Open(Binding binding) {
  if (binding.peer && IsUnspecified(binding.local.address)) {
    binding.local.address = TRY(output_.RouteTo(binding.peer->address)).source;
  }
  return ports_.Bind(std::move(binding));
}

Result<> DatagramProtocol::Send(const Binding& port, const Endpoint& peer, std::string_view bytes,
                                IpAddress source) {
  if (IsUnspecified(source)) source = port.local.address;
  if (IsUnspecified(source)) source = TRY(output_.RouteTo(peer.address)).source;
  Envelope envelope{source, peer.address};
  std::string payload = TRY(Wrap(envelope, port.local.port, peer.port, bytes));
  return output_.Send(envelope, {std::move(payload)});
}

void DatagramProtocol::PassOn(const Complaint& complaint, uint16_t port, uint16_t peer_port) {
  const Endpoint peer{complaint.quoted.destination, peer_port};
  const Binding* binding = ports_.Find({complaint.quoted.source, port}, peer);
  if (binding == nullptr) return;
  // Later datagrams are split to fit, so the sender need not know.
  if (complaint.error == EMSGSIZE) return output_.LowerPathMtu(peer.address, complaint.mtu);
  binding->receiver({.peer = peer, .error = complaint.error});
}

}  // namespace picket::packet
