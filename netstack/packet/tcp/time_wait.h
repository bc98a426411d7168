// Connections in TIME-WAIT. Each keeps only what it needs to acknowledge a FIN again, and to tell a
// new connection from the old one's segments.
#pragma once

#include <list>

#include "netstack/packet/ip_output.h"
#include "netstack/packet/ports.h"
#include "netstack/packet/tcp/segment.h"

namespace picket::packet {

// For a segment that has no payload.
void SendBare(IpOutput& output, const Tuple& tuple, const Segment& segment);

// The clock of timestamps, before a connection's offset is added.
inline uint32_t Ticks(Time now) {
  return std::chrono::duration_cast<std::chrono::milliseconds>(now.time_since_epoch()).count();
}

struct Remains {
  Tuple tuple;
  uint32_t next_to_send = 0;
  uint32_t next_to_receive = 0;
  uint32_t tick_offset = 0;
  std::optional<uint32_t> peer_timestamp;
};

class TimeWait {
 public:
  static constexpr size_t kMaxEntries = 16384;
  static constexpr Duration kLength = std::chrono::seconds(60);

  TimeWait(Context& context, IpOutput& output, PortTable& ports)
      : context_(context), output_(output), ports_(ports) {}

  void Add(const Remains& remains);
  // False if the segment is none of its business: then the tuple is free.
  bool OnSegment(const Tuple& tuple, const Segment& segment);
  // Frees the tuple for a connection of ours, if timestamps make that safe.
  bool Vacate(const Tuple& tuple);
  bool Has(const Tuple& tuple) const { return by_tuple_.contains(tuple); }

  void Expire();
  Time deadline() const { return entries_.empty() ? kNever : entries_.front().since + kLength; }

 private:
  struct Entry : Remains {
    Time since;
  };
  using Place = std::list<Entry>::iterator;

  void Remove(Place entry);

  Context& context_;
  IpOutput& output_;
  PortTable& ports_;
  std::list<Entry> entries_;  // The oldest first.
  absl::flat_hash_map<Tuple, Place> by_tuple_;
};

}  // namespace picket::packet
