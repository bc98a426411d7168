// One TCP connection (RFC 9293): its handshake, which segments to believe (RFC 5961, RFC 7323),
// when to acknowledge, and its end. The bytes are the Sender's and the Receiver's business.
//
// The RFC's states from ESTABLISHED to LAST-ACK are all kOpen here, since they only say which of
// the two FINs have been sent and acknowledged, and the halves know that.
//
// Data leaves only in Emit. The other methods send at most a segment without any.
#pragma once

#include "netstack/packet/tcp/receiver.h"
#include "netstack/packet/tcp/sender.h"
#include "netstack/packet/tcp/time_wait.h"

namespace picket::packet {

// What all connections share.
struct TcpCommons {
  Context& context;
  IpOutput& output;
  Budget to_send;
  Budget to_receive;
};

// Answers a segment that belongs to no connection.
void Refuse(IpOutput& output, const Tuple& tuple, const Segment& segment);

class Connection {
 public:
  enum class State { kSynSent, kSynReceived, kOpen, kClosed };

  static constexpr Duration kAckDelay = std::chrono::milliseconds(40);
  // Always on, as for the gate's kernel sockets.
  static constexpr Duration kKeepAliveIdle = std::chrono::seconds(60);
  static constexpr Duration kKeepAliveGap = std::chrono::seconds(75);
  static constexpr int kKeepAliveProbes = 9;
  // How long one that nobody holds waits for the peer's FIN.
  static constexpr Duration kOrphanTime = std::chrono::seconds(60);

  // `syn` is the peer's, if it has dialled. A `cookie` takes the place of our first number.
  Connection(TcpCommons& commons, const Tuple& tuple, const Segment* syn,
             std::optional<uint32_t> cookie = std::nullopt);

  // For Tcp.

  // Sends our SYN. Not for one that a cookie has brought back.
  void Begin();
  void OnSegment(const Segment& segment);
  void OnComplaint(const Complaint& complaint);
  // Runs the timers that are due, and sends what can be sent.
  void Emit();
  Time deadline() const;
  // Whether its user could now do more than when this was last asked.
  bool TakeNews() { return std::exchange(news_, false); }
  // Of one that has closed, if it is to spend time in TIME-WAIT.
  std::optional<Remains> remains() const;

  // For its user. Errors are those of a socket that does not block.

  const Tuple& tuple() const { return tuple_; }
  State state() const { return state_; }
  int error() const { return error_; }
  Result<std::span<char>> Room(size_t wanted);
  Result<size_t> Write(std::string_view bytes);
  // Empty at the end.
  Result<std::string_view> Read(size_t limit, bool peek);
  void Shutdown() { sender_.Finish(); }
  // Bytes that the peer has yet to acknowledge, and whether it has those and our FIN.
  size_t owed() const { return state_ == State::kClosed ? 0 : sender_.owed(); }
  bool delivered() const { return state_ == State::kClosed || sender_.delivered(); }
  // It goes on until the peer has all, unless something is unread.
  void Close();
  // Nothing may be read after this.
  void Reset();

 private:
  Time now() const { return commons_.context.now; }
  Result<> CheckWritable() const;

  void SendSyn();
  void ReadSyn(const Segment& syn);
  void OnSegmentInSynSent(const Segment& segment);
  void Establish(const Segment& segment);
  void FitSegmentSize();

  // False if it is to be dropped.
  bool Screen(const Segment& segment, Position position);
  bool TakeAck(const Segment& segment, Position position);
  void TakeData(const Segment& segment, Position position);
  void Challenge();

  void RunTimers();
  Time KeepAliveTime() const;
  Segment Acknowledging(Position position);
  void SendAck(Position position);
  void SendData(Range range);
  // Tells the peer. What has been received can still be read.
  void Abort(int error);
  void End(int error);

  TcpCommons& commons_;
  Tuple tuple_;
  State state_;
  int error_ = 0;
  int soft_error_ = 0;  // What to blame if it times out.
  bool news_ = false;
  bool write_blocked_ = false;
  bool closed_first_ = false;
  Time orphaned_at_ = kNever;

  Numbering ours_;
  Numbering theirs_;
  Sender sender_;
  Receiver receiver_;

  // What the handshake settles. Until the peer's SYN, what ours offers.
  bool sack_ = true;
  std::optional<uint8_t> peer_shift_ = 0;
  std::optional<uint32_t> peer_timestamp_ = 0;
  uint16_t peer_mss_ = 0;
  uint32_t tick_offset_ = 0;
  uint16_t syn_window_;
  Time syn_sent_;
  int syns_ = 0;
  int most_syns_ = 0;

  Position window_set_at_ = 0;  // SND.WL1.
  Position acknowledged_ = 1;   // As the peer was last told.
  Time ack_deadline_ = kNever;
  // Its user answers at once, so an ACK can wait to go with the answer.
  bool conversing_ = false;
  Time data_heard_;
  Time keep_alive_due_;
  Time next_challenge_;
  int keep_alives_ = 0;
};

}  // namespace picket::packet
