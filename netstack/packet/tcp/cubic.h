// The congestion window, by CUBIC (RFC 9438). It counts segments.
#pragma once

#include <limits>

#include "netstack/packet/types.h"

namespace picket::packet {

class Cubic {
 public:
  static constexpr double kFirstWindow = 10;  // RFC 6928.

  double window() const { return window_; }
  bool in_slow_start() const { return window_ < threshold_; }

  // For segments that were acknowledged while the window held the sender back.
  void Grow(double segments, Time now, Duration round_trip);
  // For a loss, once in each window of data.
  void Reduce();
  // For a timeout.
  void Collapse() { window_ = 1; }
  // Time in which the window was not used up must not count as growth.
  void Pause() { epoch_.reset(); }
  // After a silence, what was known of the path no longer holds.
  void Restart();

 private:
  double window_ = kFirstWindow;
  double threshold_ = std::numeric_limits<double>::infinity();
  double plateau_ = 0;  // W_max.
  double before_loss_ = 0;
  std::optional<Time> epoch_;
  double seconds_to_plateau_ = 0;  // K.
  double reno_window_ = 0;         // W_est.
};

}  // namespace picket::packet
