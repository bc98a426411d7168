#include "netstack/packet/reassembly.h"

#include "netstack/packet/ipv4.h"

namespace picket::packet {
namespace {

// With what the allocator adds.
constexpr size_t kCostOfPartial = 320;
constexpr size_t kCostOfPiece = 128;

}  // namespace

std::optional<Reassembly::Whole> Reassembly::Add(const Datagram& datagram, Time now) {
  while (cost_ + kCostOfPartial + kCostOfPiece + datagram.payload.size() > kMaxBytes) {
    Drop(partials_.begin());
  }
  const Key key{datagram.source, datagram.destination, datagram.fragment->id,
                datagram.v4() ? datagram.protocol : 0};
  const auto [entry, is_new] = by_key_.try_emplace(key);
  if (is_new) {
    entry->second = partials_.insert(partials_.end(), {key, now + kPatience});
    Charge(*entry->second, kCostOfPartial);
  }
  const Place partial = entry->second;
  if (!Insert(*partial, datagram)) {
    Drop(partial);
    return std::nullopt;
  }
  if (partial->received != partial->total) return std::nullopt;
  Whole whole{partial->protocol};
  whole.payload.reserve(partial->received);
  for (const auto& [offset, bytes] : partial->pieces) whole.payload += bytes;
  Drop(partial);
  return whole;
}

bool Reassembly::Insert(Partial& partial, const Datagram& datagram) {
  const Fragment& fragment = *datagram.fragment;
  const size_t size = datagram.payload.size();
  const size_t end = fragment.offset + size;
  const size_t most = kMaxDatagram - (datagram.v4() ? kIpv4HeaderSize : 0);
  if (size == 0 || end > partial.total.value_or(most) || (fragment.more && size % 8 != 0)) {
    return false;
  }
  const auto next = partial.pieces.lower_bound(fragment.offset);
  if (next != partial.pieces.end()) {
    if (next->first == fragment.offset && next->second == datagram.payload) return true;
    if (next->first < end || !fragment.more) return false;
  }
  if (next != partial.pieces.begin()) {
    const auto& [offset, bytes] = *std::prev(next);
    if (offset + bytes.size() > fragment.offset) return false;
  }
  if (fragment.offset == 0) partial.protocol = datagram.protocol;
  if (!fragment.more) partial.total = end;
  partial.pieces.emplace_hint(next, fragment.offset, datagram.payload);
  partial.received += size;
  Charge(partial, kCostOfPiece + size);
  return true;
}

void Reassembly::Expire(Time now) {
  while (deadline() <= now) Drop(partials_.begin());
}

void Reassembly::Charge(Partial& partial, size_t cost) {
  partial.cost += cost;
  cost_ += cost;
}

void Reassembly::Drop(Place partial) {
  cost_ -= partial->cost;
  by_key_.erase(partial->key);
  partials_.erase(partial);
}

}  // namespace picket::packet
