#include "netstack/packet/tcp/sender.h"

#include <algorithm>

namespace picket::packet {
namespace {

// More would only push what is about to be sent out of the processor's cache.
constexpr Position kMostUnsent = Position{256} * 1024;
// What one datagram holds beside the longest headers.
constexpr size_t kLongestBurst = kMaxDatagram - 128;
constexpr int kDuplicateThreshold = 3;
constexpr int kMostUnanswered = 15;  // About 15 minutes, as in Linux.
constexpr int kMostTailProbes = 2;
constexpr Duration kProbeSlack = std::chrono::milliseconds(2);

}  // namespace

void Sender::Start(bool sack, size_t window, std::optional<Duration> round_trip, Time now) {
  timer_start_ = now;
  sack_ = sack;
  UpdateWindow({acknowledged_, window});
  if (round_trip) round_trip_.Sample(*round_trip);
}

void Sender::SetSegmentSize(size_t size) {
  if (std::exchange(segment_size_, size) <= size || !outstanding()) return;
  board_.LoseAll();
  recovery_end_ = next_;  // That is no sign of congestion.
}

std::span<char> Sender::Room(size_t wanted) {
  return buffer_.end() - next_ < kMostUnsent ? buffer_.Room(wanted) : std::span<char>();
}

size_t Sender::Write(std::string_view bytes) {
  return buffer_.end() - next_ < kMostUnsent ? buffer_.Append(bytes) : 0;
}

void Sender::Finish() { finished_ = true; }

// So the scoreboard's memory is in proportion to the buffer's, which is budgeted.
size_t Sender::MostFlights() const { return 32 + buffer_.footprint() / 512; }

void Sender::OnAck(const Ack& ack, Time now) {
  const bool progress = ack.position > acknowledged_;
  const Position edge_before = edge_;
  UpdateWindow(ack);
  // A peer that answers may keep its window shut for ever.
  if (edge_ <= ack.position) unanswered_ = 0;

  const Scoreboard::Delivery delivery =
      board_.Acknowledge(std::max(ack.position, acknowledged_), ack.sacks, MostFlights(), now);
  if (const auto trip = delivery.round_trip ? delivery.round_trip : ack.round_trip;
      trip && delivery.bytes > 0) {
    round_trip_.Sample(*trip);
  }
  if (delivery.bytes > 0) probes_ = 0;
  if (probe_end_ && !ack.sacks.empty() && ack.sacks.front().end <= ack.position) {
    probe_end_.reset();  // The peer has it twice (RFC 2883), so nothing was lost.
  }
  if (!fast_recovery_ && window_limited_) {
    cubic_.Grow(static_cast<double>(delivery.bytes) / static_cast<double>(segment_size_), now,
                round_trip_.smoothed());
  }
  if (progress) {
    OnProgress(ack.position, now);
  } else if (!sack_ && ack.bare && ack.position == acknowledged_ && edge_ == edge_before &&
             outstanding() && ++duplicates_ == kDuplicateThreshold && !recovery_end_) {
    board_.LoseFirst(segment_size_);
  }
  FindLosses(now);
}

void Sender::UpdateWindow(const Ack& ack) {
  if (!ack.window) return;
  edge_ = ack.position + static_cast<Position>(*ack.window);
  largest_window_ = std::max(largest_window_, *ack.window);
}

void Sender::OnProgress(Position position, Time now) {
  acknowledged_ = position;
  buffer_.DropBefore(position);
  timer_start_ = now;
  backoff_ = unanswered_ = duplicates_ = 0;
  if (probe_end_ && position > *probe_end_) {
    probe_end_.reset();
    cubic_.Reduce();
  }
  if (recovery_end_ && position >= *recovery_end_) {
    recovery_end_.reset();
    fast_recovery_ = false;
  } else if (fast_recovery_ && !sack_) {  // NewReno (RFC 6582).
    board_.LoseFirst(segment_size_);
    repeat_due_ = true;
  }
}

void Sender::FindLosses(Time now) {
  reorder_deadline_ = kNever;
  if (sack_ && (board_.sacked() > 0 || recovery_end_)) {
    const bool impatient = recovery_end_ || board_.sacked() >= kDuplicateThreshold * segment_size_;
    reorder_deadline_ = board_.FindLosses(now, impatient);
  }
  if (board_.lost() == 0 || recovery_end_) return;
  BeginRecovery();
  fast_recovery_ = repeat_due_ = true;
}

void Sender::BeginRecovery() {
  if (!recovery_end_) cubic_.Reduce();
  recovery_end_ = next_;
  probe_end_.reset();
}

Time Sender::ProbeTime() const {
  if (!sack_ || !outstanding() || backoff_ > 0 || probes_ >= kMostTailProbes) return kNever;
  // The ACK of a lone segment may be delayed.
  const bool lone = next_ - acknowledged_ <= static_cast<Position>(segment_size_);
  const Duration slack = lone ? RoundTrip::kLeastSlack : kProbeSlack;
  return timer_start_ + (2 * round_trip_.smoothed() + slack) * (1 << probes_);
}

Time Sender::deadline() const {
  return delivered() ? kNever : std::min({reorder_deadline_, ProbeTime(), Timeout()});
}

Sender::Verdict Sender::OnTimer(Time now) {
  // What has only just been written has not had its first chance.
  const bool window_shut = edge_ <= next_ && next_ < buffer_.end();
  if (!outstanding() && !window_shut) return Verdict::kNothing;
  if (now >= reorder_deadline_) FindLosses(now);
  if (now >= ProbeTime() && ProbeTime() <= Timeout()) {
    ++probes_;
    probe_due_ = true;
    timer_start_ = now;
  }
  if (now < Timeout()) return Verdict::kNothing;
  if (++unanswered_ > kMostUnanswered) return Verdict::kGiveUp;
  backoff_ = std::min(backoff_ + 1, kMostUnanswered);
  timer_start_ = now;
  if (!outstanding()) return Verdict::kProbeWindow;
  BeginRecovery();
  cubic_.Collapse();
  fast_recovery_ = false;
  board_.LoseAll();
  reorder_deadline_ = kNever;
  return Verdict::kNothing;
}

std::optional<Range> Sender::Next(Time now) {
  if (!outstanding() && next_ < end() && edge_ > next_ &&
      now - timer_start_ > round_trip_.Timeout()) {
    cubic_.Restart();
  }
  const size_t window = congestion_window();
  const size_t free = window - std::min(window, board_.in_flight());
  size_t segments = (free + segment_size_ - 1) / segment_size_;
  const bool probe = std::exchange(probe_due_, false) && outstanding();
  const bool repeat = std::exchange(repeat_due_, false) && board_.lost() > 0;
  if (probe || repeat) segments = std::max<size_t>(segments, 1);
  const size_t allowance = std::min(segments, kLongestBurst / segment_size_) * segment_size_;

  if (allowance == 0) {
    window_limited_ = true;
    return std::nullopt;
  }
  if (board_.lost() > 0) {
    const Range range = board_.RepeatLost(allowance, now);
    if (range.begin == acknowledged_) timer_start_ = now;
    return range;
  }
  if (const std::optional<Range> range = NextNew(allowance, now)) return range;
  if (probe) {
    if (!recovery_end_) probe_end_ = next_;
    return board_.RepeatLast(segment_size_, now);
  }
  // A slow start may double what it uses (RFC 7661).
  if (outstanding()) window_limited_ = cubic_.in_slow_start() && 2 * board_.in_flight() >= window;
  if (!window_limited_) cubic_.Pause();
  return std::nullopt;
}

std::optional<Range> Sender::NextNew(size_t allowance, Time now) {
  if (board_.flights() >= MostFlights()) return std::nullopt;
  Range range{next_, std::min({end(), next_ + static_cast<Position>(allowance), edge_})};
  range.end = std::max(range.end, next_);
  if (range.end == buffer_.end()) range.end = end();  // A FIN needs no room.
  // An ACK is to come, and may open the window further: no silly segments until then.
  if (range.end < end() && outstanding()) {
    range.end -= static_cast<Position>(range.size() % segment_size_);
  }
  if (range.size() == 0) return std::nullopt;
  if (!outstanding()) {
    timer_start_ = now;
    backoff_ = 0;
  }
  // A lone segment had a long wait for its probe. The short one counts from now, or it may be over.
  const Position lone_end = acknowledged_ + static_cast<Position>(segment_size_);
  if (ProbeTime() != kNever && next_ <= lone_end && range.end > lone_end) timer_start_ = now;
  board_.Add(range, now);
  next_ = range.end;
  return range;
}

uint8_t Sender::Lend(Range range, Frame& frame) const {
  buffer_.Lend({range.begin, std::min(range.end, buffer_.end())}, frame);
  if (range.end > buffer_.end()) return kPsh | kFin;
  return range.end == buffer_.end() ? kPsh : 0;
}

}  // namespace picket::packet
