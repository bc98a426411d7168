// The sending half of an open connection: what to send, and when to send it again.
//
// A FIN is one more position after the last byte, and is sent and repeated as bytes are. Nothing is
// held back to fill a segment, since whoever writes has already chosen how to batch.
#pragma once

#include "netstack/packet/tcp/cubic.h"
#include "netstack/packet/tcp/round_trip.h"
#include "netstack/packet/tcp/scoreboard.h"
#include "netstack/packet/tcp/send_buffer.h"

namespace picket::packet {

class Sender {
 public:
  // What a segment says to this half. It acknowledges nothing that has not been sent.
  struct Ack {
    Position position = 0;
    std::optional<size_t> window;  // Unless a later segment has come already.
    Ranges sacks;
    bool bare = false;                   // The segment has nothing else.
    std::optional<Duration> round_trip;  // By its timestamp.
  };
  enum class Verdict { kNothing, kProbeWindow, kGiveUp };

  explicit Sender(Budget& budget) : buffer_(budget) {}

  void Start(bool sack, size_t window, std::optional<Duration> round_trip, Time now);
  size_t segment_size() const { return segment_size_; }
  // If it has shrunk, what is in flight is sent again at once.
  void SetSegmentSize(size_t size);

  // As SendBuffer's, but they also take nothing while much waits to be sent.
  std::span<char> Room(size_t wanted);
  size_t Write(std::string_view bytes);
  void Finish();
  void Discard() { buffer_.DropBefore(buffer_.end()); }

  void OnAck(const Ack& ack, Time now);
  Verdict OnTimer(Time now);
  Time deadline() const;
  // Takes the next range as sent. It may be many segments.
  std::optional<Range> Next(Time now);
  // Adds its bytes to the frame. Returns the flags that go with them.
  uint8_t Lend(Range range, Frame& frame) const;

  Position acknowledged() const { return acknowledged_; }
  Position next() const { return next_; }
  // Where a segment without data is numbered: past the window, the peer would not read it.
  Position bare_position() const { return std::clamp(edge_, acknowledged_, next_); }
  size_t largest_window() const { return largest_window_; }
  bool finished() const { return finished_; }
  bool fin_sent() const { return next_ > buffer_.end(); }
  // Bytes that the peer has yet to acknowledge.
  size_t owed() const { return std::max<Position>(buffer_.end() - acknowledged_, 0); }
  // Whether the peer has all that there is, and the FIN if there is one.
  bool delivered() const { return acknowledged_ == end(); }

 private:
  Position end() const { return buffer_.end() + (finished_ ? 1 : 0); }
  bool outstanding() const { return acknowledged_ < next_; }
  size_t congestion_window() const { return static_cast<size_t>(cubic_.window()) * segment_size_; }
  size_t MostFlights() const;
  Time ProbeTime() const;
  Time Timeout() const { return timer_start_ + round_trip_.Timeout(backoff_); }

  void UpdateWindow(const Ack& ack);
  void OnProgress(Position position, Time now);
  void FindLosses(Time now);
  void BeginRecovery();
  std::optional<Range> NextNew(size_t allowance, Time now);

  SendBuffer buffer_;
  Scoreboard board_;
  Cubic cubic_;
  RoundTrip round_trip_;
  bool sack_ = false;
  size_t segment_size_ = 0;

  Position acknowledged_ = 1;
  Position next_ = 1;
  Position edge_ = 1;  // Of the peer's window.
  size_t largest_window_ = 0;
  bool finished_ = false;
  bool window_limited_ = false;  // The congestion window, when all that could be was last sent.

  // Recovery lasts until this is acknowledged. A timeout's is a slow start.
  std::optional<Position> recovery_end_;
  bool fast_recovery_ = false;
  bool repeat_due_ = false;  // Whatever the congestion window says.
  int duplicates_ = 0;

  Time timer_start_;
  int backoff_ = 0;
  int unanswered_ = 0;
  Time reorder_deadline_ = kNever;
  // Tail loss probes (RFC 8985).
  int probes_ = 0;
  bool probe_due_ = false;
  std::optional<Position> probe_end_;  // Of one that repeated data, until we know if it was needed.
};

}  // namespace picket::packet
