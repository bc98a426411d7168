// The round-trip time, and the retransmission timeout that follows from it (RFC 6298).
#pragma once

#include <algorithm>

#include "netstack/packet/types.h"

namespace picket::packet {

class RoundTrip {
 public:
  static constexpr Duration kFirstTimeout = std::chrono::seconds(1);
  // As in Linux, and not the RFC's second. It covers a peer's delayed ACK.
  static constexpr Duration kLeastSlack = std::chrono::milliseconds(200);
  static constexpr Duration kLongestTimeout = std::chrono::seconds(120);

  void Sample(Duration time) {
    variation_ = smoothed_ ? (3 * variation_ + std::chrono::abs(*smoothed_ - time)) / 4 : time / 2;
    smoothed_ = smoothed_ ? (7 * *smoothed_ + time) / 8 : time;
  }

  Duration smoothed() const { return smoothed_.value_or(kFirstTimeout); }

  // After it has run out `times` in a row.
  Duration Timeout(int times = 0) const {
    const Duration first =
        smoothed_ ? *smoothed_ + std::max(4 * variation_, kLeastSlack) : kFirstTimeout;
    return std::min(first * (1 << std::min(times, 10)), kLongestTimeout);
  }

 private:
  std::optional<Duration> smoothed_;
  Duration variation_{};
};

}  // namespace picket::packet
