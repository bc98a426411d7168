#include "netstack/packet/tcp/connection.h"

#include <algorithm>

#include "netstack/packet/bytes.h"

namespace picket::packet {
namespace {

// As in Linux.
constexpr int kMostSyns = 7;
constexpr int kMostSynAcks = 6;
constexpr Duration kChallengeGap = std::chrono::milliseconds(500);

constexpr uint8_t kMostShift = 14;
// A peer that asked for less could make each byte cost a record and a frame.
constexpr uint16_t kLeastMss = 256;
constexpr Duration kSequenceTick = std::chrono::microseconds(4);

}  // namespace

void Refuse(IpOutput& output, const Tuple& tuple, const Segment& segment) {
  if (segment.has(kRst)) return;
  SendBare(output, tuple,
           segment.has(kAck) ? Segment{segment.ack, 0, kRst}
                             : Segment{0, segment.sequence + segment.length(), kRst | kAck});
}

Connection::Connection(TcpCommons& commons, const Tuple& tuple, const Segment* syn,
                       std::optional<uint32_t> cookie)
    : commons_(commons),
      tuple_(tuple),
      state_(syn != nullptr ? State::kSynReceived : State::kSynSent),
      sender_(commons.to_send),
      receiver_(commons.to_receive),
      syn_window_(receiver_.FirstWindow()),
      most_syns_(syn != nullptr ? kMostSynAcks : kMostSyns) {
  // RFC 6528. Both numbers grow from one connection to the next of the same tuple.
  const uint64_t keyed = commons.context.Keyed(tuple.Bytes());
  ours_.initial = cookie.value_or(keyed + now().time_since_epoch() / kSequenceTick);
  tick_offset_ = keyed >> 32;
  if (syn != nullptr) ReadSyn(*syn);
}

void Connection::Begin() {
  syn_sent_ = now();
  syns_ = 1;
  SendSyn();
}

void Connection::SendSyn() {
  const Result<Route> route = commons_.output.RouteTo(tuple_.peer.address);
  if (!route.ok()) return End(static_cast<int>(route.error()));
  Segment syn{ours_.initial, 0, kSyn, syn_window_};
  if (state_ == State::kSynReceived) {
    syn.flags |= kAck;
    syn.ack = theirs_.NumberOf(1);
  }
  syn.mss = route->mtu - IpHeaderSize(tuple_.peer.address) - kTcpHeaderSize;
  syn.sack_permitted = sack_;
  if (peer_shift_) syn.window_shift = Receiver::kWindowShift;
  if (peer_timestamp_) syn.timestamps = {Ticks(now()) + tick_offset_, *peer_timestamp_};
  SendBare(commons_.output, tuple_, syn);
}

// Data on a SYN is left for the peer to send again.
void Connection::ReadSyn(const Segment& syn) {
  theirs_.initial = syn.sequence;
  sack_ = syn.sack_permitted;
  peer_shift_ = syn.window_shift;
  if (peer_shift_) peer_shift_ = std::min(*peer_shift_, kMostShift);
  peer_timestamp_ = syn.timestamps ? std::optional(syn.timestamps->value) : std::nullopt;
  peer_mss_ = std::max(syn.mss.value_or(tuple_.peer.address.is_v4() ? 536 : 1220), kLeastMss);
  receiver_.Start(peer_shift_ ? Receiver::kWindowShift : 0, syn_window_);
}

void Connection::OnSegmentInSynSent(const Segment& segment) {
  if (segment.has(kAck) && segment.ack != ours_.NumberOf(1)) {
    return Refuse(commons_.output, tuple_, segment);
  }
  if (segment.has(kRst)) {
    if (segment.has(kAck)) End(ECONNREFUSED);
    return;
  }
  if (!segment.has(kSyn)) return;
  ReadSyn(segment);
  if (segment.has(kAck)) return Establish(segment);
  state_ = State::kSynReceived;  // Both ends have dialled at once.
  SendSyn();
}

void Connection::Establish(const Segment& segment) {
  state_ = State::kOpen;
  news_ = true;
  keep_alive_due_ = now() + kKeepAliveIdle;
  FitSegmentSize();
  const bool syn = segment.has(kSyn);
  sender_.Start(sack_, size_t{segment.window} << (syn ? 0 : peer_shift_.value_or(0)),
                syns_ == 1 ? std::optional(now() - syn_sent_) : std::nullopt, now());
  if (syn) ack_deadline_ = now();
}

void Connection::FitSegmentSize() {
  const Result<Route> route = commons_.output.RouteTo(tuple_.peer.address);
  const size_t fits =
      route.ok() ? route->mtu - IpHeaderSize(tuple_.peer.address) - kTcpHeaderSize : kLeastMss;
  if (!route.ok() && sender_.segment_size() != 0) return;
  sender_.SetSegmentSize(std::min<size_t>(fits, peer_mss_) -
                         (peer_timestamp_ ? kTimestampsSize : 0));
}

void Connection::OnSegment(const Segment& segment) {
  if (state_ == State::kClosed) return;
  if (state_ == State::kSynSent) return OnSegmentInSynSent(segment);
  const Position position = theirs_.PositionOf(segment.sequence, receiver_.next());
  const bool acks_syn = segment.has(kAck) && segment.ack == ours_.NumberOf(1);
  if (state_ == State::kSynReceived && segment.has(kSyn) && !segment.has(kRst) && position == 0) {
    return acks_syn ? Establish(segment) : SendSyn();
  }
  if (!Screen(segment, position)) return;
  if (state_ == State::kSynReceived) {
    if (!acks_syn) return Refuse(commons_.output, tuple_, segment);
    Establish(segment);
  }
  if (!TakeAck(segment, position)) return Challenge();

  keep_alive_due_ = now() + kKeepAliveIdle;
  keep_alives_ = 0;
  if (peer_timestamp_ && segment.timestamps && position <= acknowledged_) {
    peer_timestamp_ = segment.timestamps->value;
  }
  if (segment.length() > 0) TakeData(segment, position);
  if (state_ == State::kOpen && receiver_.ended() && sender_.finished() && sender_.delivered()) {
    if (acknowledged_ < receiver_.next()) SendAck(sender_.next());
    End(0);
  }
}

bool Connection::Screen(const Segment& segment, Position position) {
  const Position next = receiver_.next();
  if (segment.has(kRst)) {
    // Some number it as the FIN that they have just sent.
    if (position == next || (receiver_.ended() && position == next - 1)) {
      End(state_ == State::kOpen ? ECONNRESET : ECONNREFUSED);
    } else if (position > next && position < receiver_.edge()) {
      Challenge();
    }
    return false;
  }
  const bool stale = peer_timestamp_ && segment.timestamps &&
                     Precedes(segment.timestamps->value, *peer_timestamp_);
  const bool outside = position + segment.length() < next || position > receiver_.edge();
  if (segment.has(kSyn) || ((stale || outside) && segment.length() == 0)) {
    Challenge();
    return false;
  }
  if (stale || outside) {
    // Its sender may have missed an ACK. Data is never the answer to one, so this cannot loop.
    if (position + segment.length() < next) receiver_.Take(position, segment.payload, false);
    SendAck(sender_.bare_position());
    return false;
  }
  return segment.has(kAck);
}

bool Connection::TakeAck(const Segment& segment, Position position) {
  const Position before = sender_.acknowledged();
  Sender::Ack ack{ours_.PositionOf(segment.ack, before)};
  const Position oldest = before - static_cast<Position>(sender_.largest_window());
  if (ack.position > sender_.next() || ack.position < std::max<Position>(oldest, 1)) return false;
  if (ack.position > before || (ack.position == before && position >= window_set_at_)) {
    ack.window = size_t{segment.window} << peer_shift_.value_or(0);
    window_set_at_ = position;
  }
  ack.bare = segment.length() == 0;
  for (const auto& [begin, end] : segment.sacks) {
    const Range range{ours_.PositionOf(begin, before), ours_.PositionOf(end, before)};
    if (sack_ && range.begin < range.end && range.end <= sender_.next()) ack.sacks.push_back(range);
  }
  if (peer_timestamp_ && segment.timestamps && ack.position > before) {
    const std::chrono::milliseconds age(Ticks(now()) + tick_offset_ - segment.timestamps->echo);
    if (age < RoundTrip::kLongestTimeout) ack.round_trip = age;
  }
  sender_.OnAck(ack, now());
  if (ack.position > before) {
    soft_error_ = 0;
    news_ |= std::exchange(write_blocked_, false) || (sender_.finished() && sender_.owed() == 0);
  }
  return true;
}

void Connection::TakeData(const Segment& segment, Position position) {
  const Position before = receiver_.next();
  const bool ordinary = receiver_.Take(position, segment.payload, segment.has(kFin));
  if (orphaned_at_ != kNever && receiver_.unread() > 0) return Reset();
  if (receiver_.next() > before) {
    news_ = true;
    data_heard_ = now();
    if (receiver_.ended()) closed_first_ = sender_.fin_sent();
  }
  if (!ordinary) return SendAck(sender_.bare_position());
  const size_t owed = receiver_.next() - acknowledged_;
  const bool may_wait = conversing_ && owed <= sender_.segment_size() && !receiver_.ended();
  ack_deadline_ = std::min(ack_deadline_, may_wait ? now() + kAckDelay : now());
}

// A forger cannot see it, and a true peer answers it with the right numbers.
void Connection::Challenge() {
  if (now() < next_challenge_) return;
  next_challenge_ = now() + kChallengeGap;
  SendAck(sender_.bare_position());
}

void Connection::OnComplaint(const Complaint& complaint) {
  // Only one who has seen the segment knows its number (RFC 5927).
  const Position position =
      ours_.PositionOf(Get32(complaint.quoted.payload, 4), sender_.acknowledged());
  if (state_ != State::kOpen) {
    if (state_ != State::kClosed && position == 0 && complaint.error != EMSGSIZE) {
      End(complaint.error);
    }
    return;
  }
  if (position < sender_.acknowledged() || position >= sender_.next()) return;
  if (complaint.error != EMSGSIZE) {
    soft_error_ = complaint.error;
    return;
  }
  commons_.output.LowerPathMtu(tuple_.peer.address, complaint.mtu);
  FitSegmentSize();
}

void Connection::Emit() {
  receiver_.Settle();
  RunTimers();
  if (state_ != State::kOpen) return;
  if (!sender_.delivered()) FitSegmentSize();
  while (const std::optional<Range> range = sender_.Next(now())) SendData(*range);
  if (now() >= ack_deadline_ || receiver_.CanOfferMuchMore()) {
    if (now() - data_heard_ >= kAckDelay) conversing_ = false;
    SendAck(sender_.bare_position());
  }
}

Time Connection::KeepAliveTime() const { return sender_.delivered() ? keep_alive_due_ : kNever; }

Time Connection::deadline() const {
  if (state_ == State::kClosed) return kNever;
  if (state_ != State::kOpen) return syn_sent_ + RoundTrip().Timeout(syns_ - 1);
  const Time abandoned = orphaned_at_ == kNever ? kNever : orphaned_at_ + kOrphanTime;
  return std::min({sender_.deadline(), ack_deadline_, KeepAliveTime(), abandoned});
}

void Connection::RunTimers() {
  if (now() < deadline()) return;
  const int timed_out = soft_error_ != 0 ? soft_error_ : ETIMEDOUT;
  if (state_ != State::kOpen) {
    if (syns_++ == most_syns_) return End(timed_out);
    syn_sent_ = now();
    return SendSyn();
  }
  if (now() - kOrphanTime >= orphaned_at_) return Reset();
  Sender::Verdict verdict = sender_.OnTimer(now());
  if (now() >= KeepAliveTime()) {
    keep_alive_due_ = now() + kKeepAliveGap;  // From now, since we may have been paused.
    verdict = keep_alives_++ < kKeepAliveProbes ? Sender::Verdict::kProbeWindow
                                                : Sender::Verdict::kGiveUp;
  }
  if (verdict == Sender::Verdict::kGiveUp) return Abort(timed_out);
  // The peer must answer a number that it has had already.
  if (verdict == Sender::Verdict::kProbeWindow) SendAck(sender_.acknowledged() - 1);
}

Segment Connection::Acknowledging(Position position) {
  acknowledged_ = receiver_.next();
  ack_deadline_ = kNever;
  Segment segment{ours_.NumberOf(position), theirs_.NumberOf(acknowledged_), kAck,
                  receiver_.OfferWindow()};
  if (peer_timestamp_) segment.timestamps = {Ticks(now()) + tick_offset_, *peer_timestamp_};
  return segment;
}

// Only these carry SACKs, so that data always has the same room.
void Connection::SendAck(Position position) {
  Segment segment = Acknowledging(position);
  for (const Range& range : sack_ ? receiver_.TakeSacks() : Ranges()) {
    segment.sacks.emplace_back(theirs_.NumberOf(range.begin), theirs_.NumberOf(range.end));
  }
  SendBare(commons_.output, tuple_, segment);
}

void Connection::SendData(Range range) {
  conversing_ |= now() - data_heard_ < kAckDelay;
  news_ |= std::exchange(write_blocked_, false);
  Frame frame;
  Segment segment = Acknowledging(range.begin);
  segment.flags |= sender_.Lend(range, frame);
  const Envelope envelope = Enclose(tuple_, segment, frame, sender_.segment_size());
  const Result<> sent = commons_.output.Send(envelope, std::move(frame));
  if (!sent.ok()) soft_error_ = static_cast<int>(sent.error());
}

Result<> Connection::CheckWritable() const {
  if (error_ != 0) return Errno{error_};
  if (sender_.finished()) return Errno{EPIPE};
  if (state_ != State::kOpen) return Errno{EAGAIN};
  return Ok{};
}

Result<std::span<char>> Connection::Room(size_t wanted) {
  TRY(CheckWritable());
  const std::span<char> room = sender_.Room(wanted);
  write_blocked_ = room.empty();
  if (write_blocked_) return Errno{EAGAIN};
  return room;
}

Result<size_t> Connection::Write(std::string_view bytes) {
  TRY(CheckWritable());
  const size_t taken = sender_.Write(bytes);
  write_blocked_ = taken < bytes.size();
  if (write_blocked_ && taken == 0) return Errno{EAGAIN};
  return taken;
}

Result<std::string_view> Connection::Read(size_t limit, bool peek) {
  const std::string_view bytes = receiver_.Read(limit, peek);
  if (!bytes.empty() || receiver_.ended()) return bytes;
  return Errno{error_ != 0 ? error_ : EAGAIN};
}

void Connection::Close() {
  // The peer must not take it that all was read (RFC 2525, 2.17).
  if (state_ != State::kOpen || receiver_.unread() > 0) return Reset();
  sender_.Finish();
  orphaned_at_ = now();
}

void Connection::Reset() {
  receiver_.Discard();
  Abort(ECONNABORTED);
}

void Connection::Abort(int error) {
  if (state_ == State::kClosed) return;
  if (state_ != State::kSynSent) {
    Segment reset = Acknowledging(sender_.bare_position());
    reset.flags |= kRst;
    SendBare(commons_.output, tuple_, reset);
  }
  End(error);
}

void Connection::End(int error) {
  // As Linux has it: the peer had finished, so only writing has failed.
  error_ = error == ECONNRESET && receiver_.ended() ? EPIPE : error;
  state_ = State::kClosed;
  news_ = true;
  sender_.Discard();
}

std::optional<Remains> Connection::remains() const {
  if (error_ != 0 || !closed_first_) return std::nullopt;
  return Remains{tuple_, ours_.NumberOf(sender_.next()), theirs_.NumberOf(receiver_.next()),
                 tick_offset_, peer_timestamp_};
}

}  // namespace picket::packet
