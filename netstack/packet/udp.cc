#include "netstack/packet/udp.h"

#include "netstack/packet/bytes.h"

namespace picket::packet {
namespace {

constexpr size_t kUdpHeaderSize = 8;
constexpr size_t kUdpChecksumAt = 6;

}  // namespace

std::optional<UdpDatagram> ParseUdp(const Datagram& datagram) {
  const std::string_view bytes = datagram.payload;
  if (bytes.size() < kUdpHeaderSize) return std::nullopt;
  const size_t size = Get16(bytes, 4);
  if (size < kUdpHeaderSize || size > bytes.size()) return std::nullopt;
  Datagram trimmed = datagram;
  trimmed.payload = bytes.substr(0, size);
  const bool unchecked = datagram.v4() && Get16(bytes, kUdpChecksumAt) == 0;
  if (!unchecked && !HasRightChecksum(trimmed)) return std::nullopt;
  return UdpDatagram{Get16(bytes, 0), Get16(bytes, 2), trimmed.payload.substr(kUdpHeaderSize)};
}

std::string BuildUdp(const Envelope& envelope, const UdpDatagram& datagram) {
  std::string bytes;
  Put16(bytes, datagram.source_port);
  Put16(bytes, datagram.destination_port);
  Put16(bytes, kUdpHeaderSize + datagram.payload.size());
  Put16(bytes, 0);
  bytes += datagram.payload;
  SetChecksum(envelope, bytes, kUdpChecksumAt);
  return bytes;
}

bool Udp::OnDatagram(const Datagram& datagram) {
  const std::optional<UdpDatagram> udp = ParseUdp(datagram);
  if (!udp) return true;
  const Endpoint peer{datagram.source, udp->source_port};
  const Binding* binding = ports().Find({datagram.destination, udp->destination_port}, peer);
  if (binding == nullptr) return false;
  const uint16_t joined = datagram.treatment.segment_size;
  std::string_view rest = udp->payload;
  do {
    const std::string_view bytes = joined == 0 ? rest : rest.substr(0, joined);
    binding->receiver({peer, datagram.destination, datagram.hops, bytes});
    rest.remove_prefix(bytes.size());
  } while (!rest.empty());
  return true;
}

void Udp::OnComplaint(const Complaint& complaint) {
  PassOn(complaint, Get16(complaint.quoted.payload, 0), Get16(complaint.quoted.payload, 2));
}

Result<std::string> Udp::Wrap(Envelope& envelope, uint16_t port, uint16_t peer_port,
                              std::string_view bytes) {
  if (peer_port == 0) return Errno{EINVAL};
  envelope.protocol = kUdp;
  return BuildUdp(envelope, {port, peer_port, bytes});
}

}  // namespace picket::packet
