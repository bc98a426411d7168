#include "netstack/packet/tcp/tcp.h"

#include <algorithm>

#include "netstack/packet/bytes.h"
#include "netstack/packet/tcp/cookie.h"

namespace picket::packet {
namespace {

constexpr uint16_t kFirstKernelPort = 32768;

}  // namespace

struct Tcp::Record {
  Record(TcpCommons& commons, const Tuple& tuple, const Segment* syn,
         std::optional<uint32_t> cookie)
      : connection(commons, tuple, syn, cookie) {}

  Connection connection;
  uint64_t serial = 0;
  std::optional<uint64_t> tag;
  Time wake = kNever;  // Its place in timers_.
  Queue* queue = nullptr;
  Queue::iterator place;
  bool listed = true;  // In connections_.
  bool touched = false;
  bool announced = false;
};

Tcp::Handle::~Handle() {
  if (record_) tcp_->Abandon(record_);
}

Connection* Tcp::Handle::operator->() {
  tcp_->Touch(record_);
  return &record_->connection;
}

const Connection& Tcp::Handle::view() const { return record_->connection; }

void Tcp::Handle::SetTag(uint64_t tag) { record_->tag = tag; }

Tcp::Tcp(Context& context, IpOutput& output)
    : commons_{context, output},
      ports_(context, Transport::kTcp),
      time_wait_(context, output, ports_) {}

Tcp::~Tcp() { accepted_.clear(); }

Result<Tcp::Handle> Tcp::Connect(const Endpoint& peer, Endpoint local) {
  const Route route = TRY(commons_.output.RouteTo(peer.address));
  if (IsUnspecified(local.address)) local.address = route.source;
  if (local.address.is_v4() != peer.address.is_v4()) return Errno{ENETUNREACH};
  if (!commons_.context.interface.Has(local.address)) return Errno{EADDRNOTAVAIL};
  if (local.port == 0) local.port = TRY(ChoosePort({local, peer}));
  const Tuple tuple{local, peer};
  if (connections_.contains(tuple) || !time_wait_.Vacate(tuple)) return Errno{EADDRNOTAVAIL};
  return Handle(*this, Add(tuple, nullptr));
}

// RFC 6056. One in TIME-WAIT is taken only if the first few tries find no other.
Result<uint16_t> Tcp::ChoosePort(Tuple tuple) {
  constexpr uint32_t kChoosyTries = 16;
  const uint64_t random = commons_.context.Random();
  for (const auto& [first, count] :
       {std::pair<uint32_t, uint32_t>(kFirstOwnPort, kOwnPorts),
        {kFirstKernelPort, kernel_ports_too_ ? kFirstOwnPort - kFirstKernelPort : 0}}) {
    for (uint32_t i = 0; count > 0 && i < count + kChoosyTries; ++i) {
      tuple.local.port = first + (random % count + i) % count;
      if (connections_.contains(tuple)) continue;
      if (i < kChoosyTries ? time_wait_.Has(tuple) : !time_wait_.Vacate(tuple)) continue;
      if (commons_.context.outside.Reserve(Transport::kTcp, tuple.local.port)) {
        return uint16_t{tuple.local.port};
      }
    }
  }
  return Errno{EADDRNOTAVAIL};
}

Tcp::Shared Tcp::Add(const Tuple& tuple, const Segment* syn, std::optional<uint32_t> cookie) {
  ports_.Hold(tuple.local.port);
  Shared record = std::make_shared<Record>(commons_, tuple, syn, cookie);
  if (!cookie) record->connection.Begin();
  record->serial = ++last_serial_;
  connections_[tuple] = record;
  Touch(record);
  return record;
}

void Tcp::OnDatagram(const Datagram& datagram) {
  const auto parsed = ParseSegment(datagram);
  if (!parsed) return;
  const auto& [tuple, segment] = *parsed;
  const auto found = connections_.find(tuple);
  if (found == connections_.end()) return OnStray(tuple, segment);
  const Shared record = found->second;
  record->connection.OnSegment(segment);
  if (record->queue == &half_open_ && record->connection.state() == Connection::State::kOpen) {
    Accept(record);
  }
  Touch(record);
  Review(record);
}

void Tcp::OnStray(const Tuple& tuple, const Segment& segment) {
  if (time_wait_.OnSegment(tuple, segment)) return;
  const bool opens = (segment.flags & (kSyn | kAck | kRst | kFin)) == kSyn;
  const bool listened = ports_.Find(tuple.local, tuple.peer) != nullptr;
  if (listened && RedeemCookie(tuple, segment)) return;
  if (!listened || segment.has(kAck)) return Refuse(commons_.output, tuple, segment);
  if (opens && tuple.peer.port != 0) OnSyn(tuple, segment);
}

void Tcp::OnSyn(const Tuple& tuple, const Segment& syn) {
  if (half_open_.size() < kMaxHalfOpen) return Enqueue(*Add(tuple, &syn), half_open_);
  cookies_until_ = commons_.context.now + std::chrono::minutes(2);
  Connection(commons_, tuple, &syn, CookieFor(commons_.context, tuple, syn)).Begin();
}

// Only while some are about, since each try is a chance to guess one.
bool Tcp::RedeemCookie(const Tuple& tuple, const Segment& ack) {
  if (commons_.context.now >= cookies_until_ || (ack.flags & (kSyn | kAck | kRst)) != kAck) {
    return false;
  }
  const std::optional<Segment> syn = SynOfCookie(commons_.context, tuple, ack);
  if (!syn) return false;
  const Shared record = Add(tuple, &*syn, ack.ack - 1);
  record->connection.OnSegment(ack);
  Accept(record);
  Review(record);
  return true;
}

void Tcp::Accept(const Shared& record) {
  Dequeue(*record);
  const Tuple& tuple = record->connection.tuple();
  const Binding* listener = ports_.Find(tuple.local, tuple.peer);
  if (listener == nullptr) return record->connection.Reset();
  accepted_.push_back({listener->tag, Handle(*this, record)});
}

void Tcp::OnComplaint(const Complaint& complaint) {
  const Datagram& quoted = complaint.quoted;
  const auto found = connections_.find(Tuple{{quoted.source, Get16(quoted.payload, 0)},
                                             {quoted.destination, Get16(quoted.payload, 2)}});
  if (found == connections_.end()) return;
  const Shared record = found->second;
  record->connection.OnComplaint(complaint);
  Touch(record);
  Review(record);
}

void Tcp::Abandon(const Shared& record) {
  record->tag.reset();
  record->connection.Close();
  Touch(record);
  Review(record);
  if (record->listed) Enqueue(*record, orphans_);
  if (orphans_.size() <= kMaxOrphans) return;
  orphans_.front()->connection.Reset();
  Remove(*orphans_.front());
}

bool Tcp::closing() const {
  return std::ranges::any_of(orphans_,
                             [](const Record* one) { return !one->connection.delivered(); });
}

void Tcp::LimitBuffers(size_t bytes) {
  commons_.to_send.SetLimit(bytes);
  commons_.to_receive.SetLimit(bytes);
}

void Tcp::Enqueue(Record& record, Queue& queue) {
  record.queue = &queue;
  record.place = queue.insert(queue.end(), &record);
}

void Tcp::Dequeue(Record& record) {
  if (record.queue != nullptr) std::exchange(record.queue, nullptr)->erase(record.place);
}

void Tcp::Touch(const Shared& record) {
  if (!std::exchange(record->touched, true)) touched_.push_back(record);
}

void Tcp::Review(const Shared& record) {
  Connection& connection = record->connection;
  if (connection.TakeNews() && record->tag && !std::exchange(record->announced, true)) {
    news_.push_back(record);
  }
  if (!record->listed || connection.state() != Connection::State::kClosed) return;
  if (const std::optional<Remains> remains = connection.remains()) time_wait_.Add(*remains);
  Remove(*record);
}

void Tcp::Remove(Record& record) {
  const Tuple tuple = record.connection.tuple();
  record.listed = false;
  Dequeue(record);
  ports_.Release(tuple.local.port);
  timers_.erase({std::exchange(record.wake, kNever), record.serial});
  connections_.erase(tuple);  // Last, since it may destroy the record.
}

std::vector<uint64_t> Tcp::TakeNews() {
  std::vector<uint64_t> tags;
  for (const Shared& record : news_) {
    record->announced = false;
    if (record->tag) tags.push_back(*record->tag);
  }
  news_.clear();
  return tags;
}

void Tcp::Flush() {
  time_wait_.Expire();
  ports_.Expire();
  while (!timers_.empty() && timers_.begin()->first.first <= commons_.context.now) {
    const Shared record = std::move(timers_.extract(timers_.begin()).mapped());
    record->wake = kNever;
    Touch(record);
  }
  for (const Shared& record : touched_) {
    record->touched = false;
    // One that has closed may still have borrowed bytes to copy.
    if (!record->listed && record->connection.state() != Connection::State::kClosed) continue;
    record->connection.Emit();
    Review(record);
    if (const Time deadline = record->connection.deadline(); deadline < record->wake) {
      timers_.erase({std::exchange(record->wake, deadline), record->serial});
      timers_.emplace(std::pair(deadline, record->serial), record);
    }
  }
  touched_.clear();
}

Time Tcp::deadline() const {
  return std::min({time_wait_.deadline(), ports_.deadline(),
                   timers_.empty() ? kNever : timers_.begin()->first.first});
}

}  // namespace picket::packet
