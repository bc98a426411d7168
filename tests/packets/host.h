// A Stack whose interface is in memory, and the frames that a peer could send it.
#pragma once

#include <set>

#include "netstack/packet/stack.h"

namespace picket::packet::test {

// Host `number` of 10.0.0.0/8 or of fd00::/64, on which all are neighbours.
IpAddress AddressOfHost(uint32_t number, bool v4 = true);
Mac MacOfHost(uint8_t number);

class PacketHost final : private Surroundings {
 public:
  static constexpr uint32_t kMtu = 1500;

  PacketHost(uint8_t number, Time now, uint8_t secret = 0);

  Stack& stack() { return stack_; }
  // Ends a turn. Returns what was sent in it, checksummed and cut up as a device would.
  std::vector<std::string> Flush();
  bool Claims(Transport transport, uint16_t port) const {
    return claimed_.contains({transport, port});
  }

 private:
  void Transmit(Frame frame) override;
  Result<Route> RouteTo(const IpAddress& destination) override;
  bool Reserve(Transport /*transport*/, uint16_t /*port*/) override { return true; }
  void Claim(Transport transport, uint16_t port, bool claimed) override;

  uint8_t number_;
  std::vector<std::string> sent_;
  std::set<std::pair<Transport, uint16_t>> claimed_;
  Stack stack_;
};

// These are from host 2's Ethernet address to host 1's. The tuple is the sender's.
std::string IpFrame(const Envelope& envelope, std::string_view payload,
                    const std::optional<Fragment>& fragment = std::nullopt);
std::string TcpFrame(const Tuple& tuple, const Segment& segment);
// Host 2's answer, if `frame` asks where somebody is.
std::optional<std::string> NeighbourAnswer(std::string_view frame);

// These point into `frame`.
std::optional<Datagram> DatagramIn(std::string_view frame);
std::optional<std::pair<Tuple, Segment>> SegmentIn(std::string_view frame);

}  // namespace picket::packet::test
