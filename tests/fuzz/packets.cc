// What the `packet` uplink takes from the wire.

#include "netstack/packet/bytes.h"
#include "netstack/packet/ipv4.h"
#include "netstack/packet/ipv6.h"
#include "tests/fuzz/target.h"
#include "tests/packets/scripted_peer.h"

namespace picket::packet::test {
namespace {

using fuzz::Input;
using fuzz::Require;
using fuzz::Seeds;

// Or nearly every mutation would end at a checksum.
constexpr Treatment kVerified{.checksum_verified = true};

void MendIpv4Checksum(std::string& frame) {
  constexpr size_t kChecksumAt = kEthernetHeaderSize + 10;
  if (frame.size() < kEthernetHeaderSize + kIpv4HeaderSize) return;
  if (EtherType{Get16(frame, 12)} != EtherType::kIpv4) return;
  Set16(frame, kChecksumAt, 0);
  const size_t size = size_t{4} * (Get8(frame, kEthernetHeaderSize) & 0xf);
  Set16(frame, kChecksumAt, ~Sum(std::string_view(frame).substr(kEthernetHeaderSize, size)));
}

void RequireSound(const ScriptedPeer::Frames& sent) {
  for (const std::string& frame : sent) {
    Require(frame.size() <= kEthernetHeaderSize + PacketHost::kMtu, "a frame fits the interface");
    const std::optional<Datagram> datagram = DatagramIn(frame);
    Require(datagram ? datagram->fragment || HasRightChecksum(*datagram)
                     : ParseArp(frame.substr(kEthernetHeaderSize)).has_value(),
            "what is sent can be parsed");
  }
}

// A frame of each kind.
Seeds SampleFrames() {
  Seeds frames = {EthernetHeader(kBroadcast, MacOfHost(2), EtherType::kArp) +
                      BuildArp({true, MacOfHost(2), AddressOfHost(2), {}, AddressOfHost(1)}),
                  EthernetHeader(MacOfHost(1), MacOfHost(2), EtherType::kIpv6) +
                      BuildNeighbourMessage({AddressOfHost(2, false), AddressOfHost(1, false), true,
                                             AddressOfHost(1, false), MacOfHost(2)})};
  for (const bool v4 : {true, false}) {
    const IpAddress own = AddressOfHost(1, v4);
    const IpAddress peer = AddressOfHost(2, v4);
    const Envelope udp{peer, own, kUdp};
    const Envelope icmp{peer, own, IcmpFor(own)};
    const std::string datagram = BuildUdp(udp, {1000, 53, "0123456789"});
    const std::string quoted = IpFrame({own, peer, kUdp}, BuildUdp(udp, {53, 1000, ""}));
    const auto message = [](char type) { return type + std::string(7, '\0'); };
    const Tuple tuple{{peer, 5000}, {own, ScriptedPeer::kPort}};
    frames.insert(
        frames.end(),
        {IpFrame(udp, datagram), IpFrame(udp, datagram.substr(0, 8), Fragment{1, 0, true}),
         IpFrame(udp, datagram.substr(8), Fragment{1, 8, false}),
         IpFrame(icmp, message(v4 ? '\x08' : '\x80')),
         IpFrame(icmp, message(v4 ? '\x03' : '\x01') + quoted.substr(kEthernetHeaderSize)),
         TcpFrame(tuple, {1, 0, kSyn, 1000, {{1, 0}}, {}, 1000, 2, true}),
         TcpFrame(tuple, {.flags = kAck, .sacks = {{1, 2}}, .payload = "data"})});
  }
  return frames;
}

// Each parser alone gets the input.
void ParseHeaders(std::string_view bytes) {
  const auto within = [bytes](std::string_view part) {
    Require(part.empty() || (part.data() >= bytes.data() && part.end() <= bytes.end()),
            "a payload lies in its input");
  };
  if (const auto frame = ParseEthernet(bytes)) within(frame->payload);
  if (const auto arp = ParseArp(bytes)) Require(bytes.starts_with(BuildArp(*arp)), "ARP is kept");
  for (const bool v4 : {true, false}) {
    for (const Extent extent : {Extent::kWhole, Extent::kQuoted}) {
      if (const auto ip = (v4 ? ParseIpv4 : ParseIpv6)(bytes, extent)) within(ip->payload);
    }
    const IpAddress own = AddressOfHost(1, v4);
    const Datagram datagram{
        {AddressOfHost(2, v4), own, IcmpFor(own), 255}, bytes, {}, {}, kVerified};
    ParseNeighbourMessage(datagram);
    if (const auto complaint = ParseComplaint(datagram)) within(complaint->quoted.payload);
    if (const auto udp = ParseUdp(datagram)) within(udp->payload);
    if (const auto tcp = ParseSegment(datagram)) within(tcp->second.payload);
  }
}

Seeds SampleHeaders() {
  Seeds seeds;
  for (const std::string& frame : SampleFrames()) {
    seeds.push_back(frame.substr(kEthernetHeaderSize));
    if (const auto datagram = DatagramIn(frame)) seeds.emplace_back(datagram->payload);
  }
  return seeds;
}

// Frames and pauses, for a whole stack.
void ReceiveFrames(std::string_view bytes) {
  ScriptedPeer peer;
  std::string heard;
  const Binding binding{.local = {.port = 53},
                        .receiver = [&heard](const Arrival& arrival) { heard = arrival.bytes; }};
  const Result<Port> udp = peer.stack().udp().Open(binding);
  const Result<Port> echo = peer.stack().icmp().Open(binding);
  for (Input input(bytes); !input.empty();) {
    const auto manner = input.Take<uint8_t>();
    std::string frame(input.TakePiece());
    MendIpv4Checksum(frame);
    peer.stack().Receive(frame, {(manner & 1) == 0, static_cast<uint16_t>(manner & 2)});
    RequireSound(peer.Wait(std::chrono::seconds(manner >> 2)));
  }
}

Seeds SampleTurns() {
  Seeds seeds(1);
  for (const std::string& frame : SampleFrames()) {
    seeds.push_back('\0' + fuzz::Piece(frame));
    seeds.front() += seeds.back();
  }
  return seeds;
}

// Each byte of a stream follows from its position, so one that is out of place shows.
std::string StreamAt(int64_t position, size_t size) {
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>((position++ + (1 << 20)) % 251);
  return bytes;
}

Segment SegmentFrom(Input& input) {
  const auto number = [&input] { return static_cast<uint32_t>(input.Take<uint16_t>() - 2); };
  Segment segment{number(), number(), static_cast<uint8_t>(input.Take<uint8_t>() ^ kAck),
                  static_cast<uint16_t>(~input.Take<uint16_t>())};
  const auto options = input.Take<uint8_t>();
  for (int i = 0; i < (options & 3); ++i) segment.sacks.push_back({number(), number()});
  if ((options & 4) != 0) segment.timestamps = {number(), number()};
  return segment;
}

// Segments, reads, writes and pauses, for a connection that is open.
void DriveConnection(std::string_view bytes) {
  Input input(bytes);
  const auto options = input.Take<uint8_t>();
  ScriptedPeer peer((options & 1) == 0);
  Segment syn{.window = 60000, .mss = input.Take<uint16_t>(), .sack_permitted = (options & 2) == 0};
  if ((options & 4) != 0) syn.timestamps.emplace();
  if ((options & 8) != 0) syn.window_shift = options >> 4;
  std::optional<Tcp::Handle> connection = peer.Open(syn);
  int64_t read = 1;
  while (!input.empty()) {
    const auto step = input.Take<uint8_t>() % 8;
    const auto size = input.Take<uint16_t>();
    ScriptedPeer::Frames frames;
    if (step < 3) {
      Segment segment = SegmentFrom(input);
      const std::string payload = StreamAt(static_cast<int32_t>(segment.sequence), size % 1461);
      segment.payload = payload;
      frames.push_back(peer.FrameOf(segment));
    } else if (step == 3) {
      RequireSound(peer.Wait(std::chrono::milliseconds(size)));
    } else if (connection && step == 4) {
      (*connection)->Write(std::string(size % 20000, 'x')).IgnoreError();
    } else if (connection && step == 5) {
      const Result<std::string_view> got = (*connection)->Read(1 + size, false);
      Require(!got.ok() || *got == StreamAt(read, got->size()), "bytes are read in order");
      if (got.ok()) read += static_cast<int64_t>(got->size());
    } else if (connection && step == 6) {
      (*connection)->Shutdown();
    } else {
      connection.reset();
    }
    RequireSound(peer.Deliver(frames));
    Require(peer.stack().deadline() > peer.now(), "no timer is left due");
  }
}

Seeds SampleConnections() {
  using std::string_literals::operator""s;
  // A write, a segment that acknowledges some of it, a read, and a pause.
  return {"\0\xe8\3"s + "\4\x10\x27" + "\0\x20\0\3\0\xeb\3\0\0\0\0"s + "\5\xff\0\3\xff\0"s};
}

const fuzz::Target kHeaders("packet-headers", {{ParseHeaders, SampleHeaders}});
const fuzz::Target kFrames("packet-frames", {{ReceiveFrames, SampleTurns}});
const fuzz::Target kConnection("packet-connection", {{DriveConnection, SampleConnections}});

}  // namespace
}  // namespace picket::packet::test
