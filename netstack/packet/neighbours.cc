#include "netstack/packet/neighbours.h"

#include <algorithm>
#include <utility>

namespace picket::packet {
namespace {

constexpr Duration kTrustTime = std::chrono::seconds(30);
constexpr Duration kQuestionGap = std::chrono::seconds(1);
constexpr int kMostQuestions = 3;
constexpr size_t kMostWaitingForOne = size_t{256} * 1024;
// So that under a flood, a neighbour that is new can still be sent a first frame.
constexpr size_t kWaitingGranted = Neighbours::kMaxWaitingBytes / 2 / Neighbours::kMaxEntries;

EtherType TypeFor(const IpAddress& address) {
  return address.is_v4() ? EtherType::kIpv4 : EtherType::kIpv6;
}

}  // namespace

void Neighbours::Send(const IpAddress& next_hop, const IpAddress& source, Frame frame) {
  Entry& entry = EntryFor(next_hop);
  entry.used = context_.now;
  if (context_.now >= entry.trusted_until && entry.questions == 0) {
    entry.source = source;
    Ask(next_hop, entry);
  }
  if (entry.mac) return Transmit(*entry.mac, TypeFor(next_hop), std::move(frame));

  const size_t cost = frame.size() + 2 * sizeof frame;
  const size_t most =
      waiting_bytes_ + cost <= kMaxWaitingBytes / 2 ? kMostWaitingForOne : kWaitingGranted;
  if (entry.waiting_bytes + cost > most) return;
  frame.Flatten();
  frame.head.shrink_to_fit();
  entry.waiting.push_back(std::move(frame));
  entry.waiting_bytes += cost;
  waiting_bytes_ += cost;
}

void Neighbours::OnArp(const ArpMessage& message) {
  const Interface& interface = context_.interface;
  if (IsGroup(message.sender_mac) || interface.Has(message.sender)) return;
  const bool for_us = interface.Has(message.target);
  if (IsUnicast(message.sender) &&
      ((for_us && message.request) || entries_.contains(message.sender))) {
    Learn(message.sender, message.sender_mac, for_us && !message.request);
  }
  if (!for_us || !message.request) return;
  Transmit(message.sender_mac, EtherType::kArp,
           {BuildArp({false, interface.mac, message.target, message.sender_mac, message.sender})});
}

void Neighbours::OnNeighbourMessage(const NeighbourMessage& message, const Mac& sender) {
  const Interface& interface = context_.interface;
  if (message.mac && IsGroup(*message.mac)) return;
  if (message.solicitation) {
    if (!interface.Has(message.target)) return;
    if (message.mac) Learn(message.source, *message.mac, false);
    return Transmit(message.mac.value_or(sender), EtherType::kIpv6,
                    {BuildNeighbourMessage({message.target, message.source, false, message.target,
                                            interface.mac, true, true})});
  }
  const auto known = entries_.find(message.target);
  if (known == entries_.end()) return;
  const std::optional<Mac> before = known->second.mac;
  const std::optional<Mac> mac = message.mac ? message.mac : before;
  if (mac && (!before || mac == before || message.overrides)) {
    Learn(message.target, *mac, message.solicited);
  }
}

std::vector<Frame> Neighbours::Expire() {
  std::vector<Frame> undelivered;
  while (deadline() <= context_.now) {
    const IpAddress address = asking_.extract(asking_.begin()).value().second;
    Entry& entry = entries_.at(address);
    if (entry.questions < kMostQuestions) {
      Ask(address, entry);
      continue;
    }
    std::ranges::move(TakeWaiting(entry), std::back_inserter(undelivered));
    entries_.erase(address);
  }
  return undelivered;
}

Neighbours::Entry& Neighbours::EntryFor(const IpAddress& address) {
  if (const auto known = entries_.find(address); known != entries_.end()) return known->second;
  if (entries_.size() >= kMaxEntries) {
    const auto victim = std::ranges::min_element(entries_, {}, [](const auto& entry) {
      return std::pair(entry.second.trusted_until != Time(), entry.second.used);
    });
    StopAsking(victim->first, victim->second);
    TakeWaiting(victim->second);
    entries_.erase(victim);
  }
  return entries_[address] = {.used = context_.now};
}

void Neighbours::Ask(const IpAddress& address, Entry& entry) {
  ++entry.questions;
  entry.next_question = context_.now + kQuestionGap;
  asking_.emplace(entry.next_question, address);
  const Mac& own = context_.interface.mac;
  if (address.is_v4()) {
    return Transmit(kBroadcast, EtherType::kArp,
                    {BuildArp({true, own, entry.source, {}, address})});
  }
  const IpAddress group = SolicitedGroup(address);
  Transmit(MacOfGroup(group), EtherType::kIpv6,
           {BuildNeighbourMessage({entry.source, group, true, address, own})});
}

void Neighbours::Learn(const IpAddress& address, const Mac& mac, bool confirmed) {
  Entry& entry = EntryFor(address);
  entry.mac = mac;
  if (confirmed) {
    entry.trusted_until = context_.now + kTrustTime;
    StopAsking(address, entry);
  }
  for (Frame& frame : TakeWaiting(entry)) Transmit(mac, TypeFor(address), std::move(frame));
}

void Neighbours::StopAsking(const IpAddress& address, Entry& entry) {
  asking_.erase({std::exchange(entry.next_question, kNever), address});
  entry.questions = 0;
}

std::vector<Frame> Neighbours::TakeWaiting(Entry& entry) {
  waiting_bytes_ -= std::exchange(entry.waiting_bytes, 0);
  return std::exchange(entry.waiting, {});
}

void Neighbours::Transmit(const Mac& destination, EtherType type, Frame frame) {
  frame.Prepend(EthernetHeader(destination, context_.interface.mac, type));
  context_.outside.Transmit(std::move(frame));
}

}  // namespace picket::packet
