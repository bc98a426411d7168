#include "netstack/packet/tcp/cubic.h"

#include <algorithm>
#include <cmath>

namespace picket::packet {
namespace {

constexpr double kCubicScale = 0.4;
constexpr double kCubicBeta = 0.7;
constexpr double kRenoAlpha = 3 * (1 - kCubicBeta) / (1 + kCubicBeta);

}  // namespace

void Cubic::Grow(double segments, Time now, Duration round_trip) {
  if (in_slow_start()) {
    window_ = std::min(window_ + segments, threshold_);
    return;
  }
  if (!epoch_) {
    epoch_ = now;
    plateau_ = std::max(plateau_, window_);
    seconds_to_plateau_ = std::cbrt((plateau_ - window_) / kCubicScale);
    reno_window_ = window_;
  }
  const auto curve = [this](Duration elapsed) {
    const double seconds = std::chrono::duration<double>(elapsed).count() - seconds_to_plateau_;
    return kCubicScale * seconds * seconds * seconds + plateau_;
  };
  const double windows = std::min(segments / window_, 1.0);
  reno_window_ += (reno_window_ < before_loss_ ? kRenoAlpha : 1) * windows;
  if (curve(now - *epoch_) < reno_window_) {
    window_ = std::max(window_, reno_window_);
    return;
  }
  const double target = std::clamp(curve(now - *epoch_ + round_trip), window_, 1.5 * window_);
  window_ += (target - window_) * windows;
}

void Cubic::Reduce() {
  // A plateau lower than the last means a new competitor, to which this gives way sooner.
  plateau_ = window_ < plateau_ ? window_ * (1 + kCubicBeta) / 2 : window_;
  before_loss_ = window_;
  window_ = threshold_ = std::max(window_ * kCubicBeta, 2.0);
  epoch_.reset();
}

void Cubic::Restart() {
  threshold_ = std::max(threshold_, 0.75 * window_);
  window_ = std::min(window_, kFirstWindow);
  epoch_.reset();
}

}  // namespace picket::packet
