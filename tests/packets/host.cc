#include "tests/packets/host.h"

#include "netstack/packet/bytes.h"
#include "netstack/packet/ipv4.h"
#include "netstack/packet/ipv6.h"

namespace picket::packet::test {

IpAddress AddressOfHost(uint32_t number, bool v4) {
  std::string bytes = v4 ? std::string() : "\xfd" + std::string(11, '\0');
  Put32(bytes, v4 ? 10U << 24 | number : number);
  return GetAddress(bytes, 0, bytes.size());
}

Mac MacOfHost(uint8_t number) { return {2, 0, 0, 0, 0, number}; }

PacketHost::PacketHost(uint8_t number, Time now, uint8_t secret)
    : number_(number),
      stack_(*this,
             {MacOfHost(number), kMtu, {AddressOfHost(number), AddressOfHost(number, false)}},
             {number, secret}, now) {}

std::vector<std::string> PacketHost::Flush() {
  stack_.Flush();
  return std::exchange(sent_, {});
}

void PacketHost::Transmit(Frame frame) {
  frame.Flatten();
  const std::optional<Datagram> datagram = DatagramIn(frame.head);
  if (!frame.offload || !datagram) return sent_.push_back(std::move(frame.head));
  const auto [v4, start, header_size, segment_size] = *frame.offload;
  const std::string_view all = frame.head;
  const std::string_view payload = all.substr(start + header_size);
  const size_t step = segment_size != 0 ? segment_size : std::max<size_t>(payload.size(), 1);
  for (size_t at = 0; at == 0 || at < payload.size(); at += step) {
    std::string segment(all.substr(start, header_size));
    const uint32_t sequence = Get32(segment, 4) + at;
    Set16(segment, 4, sequence >> 16);
    Set16(segment, 6, sequence);
    if (at + step < payload.size()) Set16(segment, 12, Get16(segment, 12) & ~(kFin | kPsh));
    Set16(segment, kTcpChecksumAt, 0);
    segment += payload.substr(at, step);
    SetChecksum(*datagram, segment, kTcpChecksumAt);
    sent_.push_back(
        IpFrame(*datagram, segment).replace(0, 2 * sizeof(Mac), all, 0, 2 * sizeof(Mac)));
  }
}

Result<Route> PacketHost::RouteTo(const IpAddress& destination) {
  return Route{destination, AddressOfHost(number_, destination.is_v4())};
}

void PacketHost::Claim(Transport transport, uint16_t port, bool claimed) {
  claimed_.erase({transport, port});
  if (claimed) claimed_.insert({transport, port});
}

std::string IpFrame(const Envelope& envelope, std::string_view payload,
                    const std::optional<Fragment>& fragment) {
  const bool v4 = envelope.v4();
  return EthernetHeader(MacOfHost(1), MacOfHost(2), v4 ? EtherType::kIpv4 : EtherType::kIpv6)
      .append((v4 ? Ipv4Header : Ipv6Header)(envelope, payload.size(), fragment))
      .append(payload);
}

std::string TcpFrame(const Tuple& tuple, const Segment& segment) {
  Frame frame{.tail = {segment.payload}};
  const Envelope envelope = Enclose(tuple, segment, frame);
  frame.Flatten();
  Set16(frame.head, kTcpChecksumAt, 0);
  SetChecksum(envelope, frame.head, kTcpChecksumAt);
  return IpFrame(envelope, frame.head);
}

std::optional<std::string> NeighbourAnswer(std::string_view frame) {
  const std::optional<EthernetFrame> ethernet = ParseEthernet(frame);
  if (!ethernet) return std::nullopt;
  const Mac own = MacOfHost(2);
  const std::string header = EthernetHeader(ethernet->source, own, ethernet->type);
  if (const auto arp = ParseArp(ethernet->payload); arp && arp->request) {
    return header + BuildArp({false, own, arp->target, arp->sender_mac, arp->sender});
  }
  const std::optional<Datagram> datagram = DatagramIn(frame);
  const auto asked = datagram ? ParseNeighbourMessage(*datagram) : std::nullopt;
  if (!asked || !asked->solicitation) return std::nullopt;
  return header + BuildNeighbourMessage(
                      {asked->target, asked->source, false, asked->target, own, true, true});
}

std::optional<Datagram> DatagramIn(std::string_view frame) {
  const std::optional<EthernetFrame> ethernet = ParseEthernet(frame);
  if (!ethernet || ethernet->type == EtherType::kArp) return std::nullopt;
  return (ethernet->type == EtherType::kIpv4 ? ParseIpv4 : ParseIpv6)(ethernet->payload,
                                                                      Extent::kWhole);
}

std::optional<std::pair<Tuple, Segment>> SegmentIn(std::string_view frame) {
  const std::optional<Datagram> datagram = DatagramIn(frame);
  return datagram && datagram->protocol == kTcp ? ParseSegment(*datagram) : std::nullopt;
}

}  // namespace picket::packet::test
