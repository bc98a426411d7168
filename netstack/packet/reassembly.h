// Puts IPv4 and IPv6 fragments together again.
//
// Fragments that overlap end their datagram (RFC 5722), since a firewall may have read it another
// way. To make room, the oldest datagram is given up.
#pragma once

#include <list>
#include <map>
#include <tuple>

#include "netstack/packet/datagram.h"

namespace picket::packet {

class Reassembly {
 public:
  // Of all that it holds, its own records included.
  static constexpr size_t kMaxBytes = size_t{4} << 20;
  static constexpr Duration kPatience = std::chrono::seconds(30);

  struct Whole {
    uint8_t protocol = 0;
    std::string payload;
  };

  // `datagram` is a fragment. Returns the whole if this completes it.
  std::optional<Whole> Add(const Datagram& datagram, Time now);
  void Expire(Time now);
  Time deadline() const { return partials_.empty() ? kNever : partials_.front().deadline; }

 private:
  using Key = std::tuple<IpAddress, IpAddress, uint32_t, uint8_t>;
  struct Partial {
    Key key;
    Time deadline;
    uint8_t protocol = 0;
    std::map<size_t, std::string> pieces;  // By offset.
    size_t received = 0;
    std::optional<size_t> total;
    size_t cost = 0;
  };
  using Place = std::list<Partial>::iterator;

  // False if it contradicts what is there.
  bool Insert(Partial& partial, const Datagram& datagram);
  void Charge(Partial& partial, size_t cost);
  void Drop(Place partial);

  std::list<Partial> partials_;  // The oldest first.
  std::map<Key, Place> by_key_;
  size_t cost_ = 0;
};

}  // namespace picket::packet
