// Which Ethernet address each neighbour has, by ARP and by neighbour discovery.
//
// An answer holds for a while. After that it is still used, but asked for again, and forgotten if
// nobody answers. A full table gives up the entry that has been used least lately, and spares those
// that have answered, so a flood from made-up neighbours does not displace the real ones.
#pragma once

#include <map>
#include <set>

#include "netstack/packet/arp.h"
#include "netstack/packet/ethernet.h"
#include "netstack/packet/ndp.h"

namespace picket::packet {

class Neighbours {
 public:
  static constexpr size_t kMaxEntries = 1024;
  // Of all the frames that wait for an answer.
  static constexpr size_t kMaxWaitingBytes = size_t{1} << 20;

  explicit Neighbours(Context& context) : context_(context) {}

  // `frame` is an IP datagram from `source`.
  void Send(const IpAddress& next_hop, const IpAddress& source, Frame frame);
  void OnArp(const ArpMessage& message);
  void OnNeighbourMessage(const NeighbourMessage& message, const Mac& sender);

  // Asks again where that is due. Returns the datagrams whose neighbours never answered.
  std::vector<Frame> Expire();
  Time deadline() const { return asking_.empty() ? kNever : asking_.begin()->first; }

 private:
  struct Entry {
    std::optional<Mac> mac;
    Time trusted_until;
    Time used;
    IpAddress source;  // To ask from.
    int questions = 0;
    Time next_question = kNever;
    std::vector<Frame> waiting;
    size_t waiting_bytes = 0;
  };
  using Entries = std::map<IpAddress, Entry>;

  Entry& EntryFor(const IpAddress& address);
  void Ask(const IpAddress& address, Entry& entry);
  // `confirmed`: it has answered us, so frames pass both ways.
  void Learn(const IpAddress& address, const Mac& mac, bool confirmed);
  void StopAsking(const IpAddress& address, Entry& entry);
  std::vector<Frame> TakeWaiting(Entry& entry);
  void Transmit(const Mac& destination, EtherType type, Frame frame);

  Context& context_;
  Entries entries_;
  std::set<std::pair<Time, IpAddress>> asking_;
  size_t waiting_bytes_ = 0;
};

}  // namespace picket::packet
