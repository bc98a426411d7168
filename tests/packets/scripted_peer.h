// Host 1 with a clock, and a peer that sends it exactly what it is told to. The peer answers for
// every neighbour.
#pragma once

#include "tests/packets/host.h"

namespace picket::packet::test {

class ScriptedPeer {
 public:
  using Frames = std::vector<std::string>;
  static constexpr uint16_t kPort = 80;     // Host 1 listens here.
  static constexpr uint32_t kFirst = 1000;  // The number of the peer's SYN.

  explicit ScriptedPeer(bool v4 = true, uint8_t secret = 0);

  PacketHost& host() { return host_; }
  Stack& stack() { return host_.stack(); }
  Time now() const { return now_; }
  // The peer's.
  Tuple& tuple() { return tuple_; }

  // Each of these is one turn, and returns what the host sent.
  Frames Deliver(const Frames& frames);
  Frames Flush() { return Deliver({}); }
  Frames Wait(Duration time);
  Frames WaitForTimer() { return Wait(stack().deadline() - now_); }
  // Its numbers are counted from each side's SYN.
  Frames Send(Segment segment) { return Deliver({FrameOf(std::move(segment))}); }
  std::string FrameOf(Segment segment) const;

  // Opens a connection to the host. `syn` needs only its options.
  std::optional<Tcp::Handle> Open(Segment syn);
  // Takes the host's first number from a frame.
  void Synchronise(std::string_view syn);
  // A line for each segment, counted the same way, such as "PA 1+5 ack 1 sack 7-9".
  std::string Describe(const Frames& frames) const;

 private:
  Time now_{std::chrono::hours(1)};
  PacketHost host_;
  Result<Port> listener_;
  Tuple tuple_;
  uint32_t hosts_first_ = 0;
};

}  // namespace picket::packet::test
