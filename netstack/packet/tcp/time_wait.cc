#include "netstack/packet/tcp/time_wait.h"

namespace picket::packet {

void SendBare(IpOutput& output, const Tuple& tuple, const Segment& segment) {
  Frame frame;
  const Envelope envelope = Enclose(tuple, segment, frame);
  output.Send(envelope, std::move(frame)).IgnoreError();
}

void TimeWait::Add(const Remains& remains) {
  if (entries_.size() >= kMaxEntries) Remove(entries_.begin());
  ports_.Hold(remains.tuple.local.port);
  by_tuple_[remains.tuple] = entries_.insert(entries_.end(), {remains, context_.now});
}

bool TimeWait::OnSegment(const Tuple& tuple, const Segment& segment) {
  const auto found = by_tuple_.find(tuple);
  if (found == by_tuple_.end()) return false;
  const Place entry = found->second;
  if (segment.has(kRst)) {
    // As Linux does, in spite of RFC 1337. It is how a new client behind the same NAT gets in.
    if (segment.sequence == entry->next_to_receive) Remove(entry);
    return true;
  }
  if (segment.has(kSyn) && !segment.has(kAck)) {
    // RFC 6191.
    const bool by_time = segment.timestamps && entry->peer_timestamp &&
                         Precedes(*entry->peer_timestamp, segment.timestamps->value);
    if (by_time || !Precedes(segment.sequence, entry->next_to_receive)) {
      Remove(entry);
      return false;
    }
  }
  // Two ends that both wait would answer each other for ever.
  if (segment.length() == 0) return true;
  if (segment.has(kFin) && segment.sequence + segment.length() == entry->next_to_receive) {
    entry->since = context_.now;
    entries_.splice(entries_.end(), entries_, entry);
  }
  Segment ack{entry->next_to_send, entry->next_to_receive, kAck};
  if (entry->peer_timestamp) {
    ack.timestamps = {Ticks(context_.now) + entry->tick_offset, *entry->peer_timestamp};
  }
  SendBare(output_, tuple, ack);
  return true;
}

bool TimeWait::Vacate(const Tuple& tuple) {
  const auto found = by_tuple_.find(tuple);
  if (found == by_tuple_.end()) return true;
  const Place entry = found->second;
  if (!entry->peer_timestamp || Ticks(entry->since) == Ticks(context_.now)) return false;
  Remove(entry);
  return true;
}

void TimeWait::Expire() {
  while (deadline() <= context_.now) Remove(entries_.begin());
}

void TimeWait::Remove(Place entry) {
  ports_.Release(entry->tuple.local.port);
  by_tuple_.erase(entry->tuple);
  entries_.erase(entry);
}

}  // namespace picket::packet
