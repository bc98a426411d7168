// What has been sent and not yet acknowledged, and which of it is lost.
//
// Losses are found by RACK (RFC 8985): a flight is lost once one that left after it has arrived,
// and it is overdue by more than the path reorders. Unlike counting duplicates, that also finds a
// retransmission that is lost.
//
// The flights are in order and adjoin. A peer's SACKs can split them only up to a limit.
#pragma once

#include <vector>

#include "netstack/packet/tcp/segment.h"

namespace picket::packet {

class Scoreboard {
 public:
  struct Delivery {
    size_t bytes = 0;
    std::optional<Duration> round_trip;  // Never of what was sent twice (Karn).
  };

  void Add(Range range, Time now);
  Delivery Acknowledge(Position ack, const Ranges& sacks, size_t most_flights, Time now);

  // Returns when to call it again. `impatient` takes a path that has never reordered at its word.
  Time FindLosses(Time now, bool impatient);
  // The first `size` bytes, for a peer without SACK.
  void LoseFirst(size_t size);
  // The peer may have dropped even what it had reported.
  void LoseAll();

  // These take up to `size` bytes as sent again: the first that are lost, and the last of all.
  Range RepeatLost(size_t size, Time now);
  Range RepeatLast(size_t size, Time now);

  size_t flights() const { return flights_.size(); }
  size_t in_flight() const { return bytes_[kInFlight]; }
  size_t lost() const { return bytes_[kLost]; }
  size_t sacked() const { return bytes_[kSacked]; }

 private:
  enum Fate : uint8_t { kInFlight, kLost, kSacked };
  struct Flight : Range {
    Time sent;
    uint64_t order = 0;
    Fate fate = kInFlight;
    bool repeated = false;
  };

  // The index of the first flight that ends after `position`.
  size_t IndexOf(Position position) const;
  void SplitAt(Position position);
  void SetFate(Flight& flight, Fate fate);
  void Deliver(Flight& flight, Time now, Delivery& delivery);
  Range Repeat(Flight& flight, Time now);

  std::vector<Flight> flights_;
  std::array<size_t, 3> bytes_{};  // By Fate.
  uint64_t last_order_ = 0;
  // Of what has arrived: the order and end of what left last, and its round trip.
  std::pair<uint64_t, Position> latest_{};
  Duration latest_trip_{};
  Duration least_trip_ = Duration::max();
  Position farthest_ = 0;
  bool reorders_ = false;
};

}  // namespace picket::packet
