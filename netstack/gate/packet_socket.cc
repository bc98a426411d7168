#include "netstack/gate/packet_socket.h"

#include <sys/socket.h>

#include <algorithm>

#include "netstack/gate/sockets.h"
#include "netstack/packet/ipv6.h"

namespace picket::gate {
namespace {

// struct virtio_net_hdr, whose own header is not C++.
struct VirtioHeader {
  static constexpr uint8_t kNeedsChecksum = 1;
  static constexpr uint8_t kChecksumValid = 2;
  static constexpr uint8_t kSegmentTcp4 = 1;
  static constexpr uint8_t kSegmentTcp6 = 4;
  static constexpr uint8_t kSegmentUdp = 5;

  uint8_t flags = 0;
  uint8_t segmentation = 0;
  uint16_t header_size = 0;
  uint16_t segment_size = 0;
  uint16_t checksum_start = 0;
  uint16_t checksum_offset = 0;
};

constexpr size_t kFramesPerCall = 32;
constexpr size_t kSlotSize = sizeof(VirtioHeader) + packet::kEthernetHeaderSize +
                             packet::kIpv6HeaderSize + packet::kMaxDatagram + 1;
constexpr size_t kMostQueued = 64;

VirtioHeader HeaderFor(const packet::Frame& frame) {
  if (!frame.offload) return {};
  const auto [v4, start, header_size, segment_size] = *frame.offload;
  const uint8_t kind = v4 ? VirtioHeader::kSegmentTcp4 : VirtioHeader::kSegmentTcp6;
  return {VirtioHeader::kNeedsChecksum,
          segment_size == 0 ? uint8_t{0} : kind,
          static_cast<uint16_t>(start + header_size),
          segment_size,
          start,
          packet::kTcpChecksumAt};
}

packet::Treatment TreatmentIn(const VirtioHeader& header) {
  // One that still needs its checksum has never left this machine.
  return {(header.flags & (VirtioHeader::kNeedsChecksum | VirtioHeader::kChecksumValid)) != 0,
          header.segmentation == VirtioHeader::kSegmentUdp ? header.segment_size : uint16_t{0}};
}

iovec PieceOf(std::string_view bytes) { return {const_cast<char*>(bytes.data()), bytes.size()}; }

}  // namespace

PacketSocket::PacketSocket(OwnedFd socket)
    : socket_(std::move(socket)),
      slots_(std::make_unique_for_overwrite<char[]>(kFramesPerCall * kSlotSize)) {}

void PacketSocket::ReceiveInto(packet::Stack& stack) {
  std::array<iovec, kFramesPerCall> slots;
  std::array<mmsghdr, kFramesPerCall> messages{};
  for (size_t i = 0; i < kFramesPerCall; ++i) {
    slots[i] = {slots_.get() + i * kSlotSize, kSlotSize};
    messages[i].msg_hdr = {.msg_iov = &slots[i], .msg_iovlen = 1};
  }
  // An error is of one frame, or says once that the interface has gone down.
  const int count = recvmmsg(fd(), messages.data(), messages.size(), MSG_DONTWAIT, nullptr);
  for (int i = 0; i < count; ++i) {
    const std::string_view bytes(static_cast<char*>(slots[i].iov_base), messages[i].msg_len);
    if (bytes.size() < sizeof(VirtioHeader)) continue;
    stack.Receive(bytes.substr(sizeof(VirtioHeader)), TreatmentIn(Decode<VirtioHeader>(bytes)));
  }
}

void PacketSocket::Queue(packet::Frame frame) {
  queued_.push_back(std::move(frame));
  if (queued_.size() == kMostQueued) Flush();
}

void PacketSocket::Flush() {
  if (queued_.empty()) return;
  std::array<VirtioHeader, kMostQueued> headers;
  std::array<mmsghdr, kMostQueued> messages;
  size_t piece_count = 0;
  for (const packet::Frame& frame : queued_) piece_count += 2 + frame.tail.size();
  std::vector<iovec> pieces;
  pieces.reserve(piece_count);
  for (size_t i = 0; i < queued_.size(); ++i) {
    const packet::Frame& frame = queued_[i];
    headers[i] = HeaderFor(frame);
    iovec* first = &pieces.emplace_back(iovec{&headers[i], sizeof headers[i]});
    pieces.push_back(PieceOf(frame.head));
    std::ranges::transform(frame.tail, std::back_inserter(pieces), PieceOf);
    messages[i] = {{.msg_iov = first, .msg_iovlen = 2 + frame.tail.size()}};
  }
  for (size_t next = 0; next < queued_.size();) {
    next += std::max(sendmmsg(fd(), &messages[next], queued_.size() - next, MSG_DONTWAIT), 1);
  }
  queued_.clear();
}

}  // namespace picket::gate
