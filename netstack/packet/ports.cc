#include "netstack/packet/ports.h"

namespace picket::packet {
namespace {

// More is better, and 0 is not at all.
int Fit(const Binding& binding, const IpAddress& local, const Endpoint& peer) {
  const IpAddress& own = binding.local.address;
  if (binding.peer) return binding.peer == peer && own == local ? 4 : 0;
  if (own == local) return 3;
  if (!IsUnspecified(own)) return 0;
  if (own.is_v4()) return local.is_v4() ? 2 : 0;
  return local.is_v4() && binding.v6_only ? 0 : 1;
}

}  // namespace

Result<Port> PortTable::Bind(Binding binding) {
  uint16_t& port = binding.local.port;
  const uint32_t start = port == 0 ? context_.Random() % kOwnPorts : 0;
  for (uint32_t i = 0; i < kOwnPorts && port == 0; ++i) {
    const uint16_t candidate = kFirstOwnPort + (start + i) % kOwnPorts;
    if (!holders_.contains(candidate) && context_.outside.Reserve(transport_, candidate)) {
      port = candidate;
    }
  }
  if (port == 0) return Errno{EADDRNOTAVAIL};
  Hold(port);
  auto owned = std::make_unique<const Binding>(std::move(binding));
  const auto entry = bindings_.emplace(owned->local.port, owned.get());
  return Port(owned.release(), [this, entry](const Binding* ended) {
    Drop(ended->local.port);
    bindings_.erase(entry);
    delete ended;
  });
}

const Binding* PortTable::Find(const Endpoint& local, const Endpoint& peer) const {
  absl::InlinedVector<const Binding*, 8> best;
  int best_fit = 1;
  for (auto [next, end] = bindings_.equal_range(local.port); next != end; ++next) {
    const int fit = Fit(*next->second, local.address, peer);
    if (fit < best_fit) continue;
    if (fit > best_fit) best.clear();
    best_fit = fit;
    best.push_back(next->second);
  }
  if (best.empty()) return nullptr;
  // Linux gives its clients even ports only, so the low bits would not spread them.
  const uint32_t mixed = (peer.port + peer.address.v6_bytes().back()) * 2654435761U;
  return best[(mixed >> 16) % best.size()];
}

void PortTable::Hold(uint16_t port) {
  if (++holders_[port] == 1) context_.outside.Claim(transport_, port, true);
}

void PortTable::Release(uint16_t port) {
  if (lingering_.size() >= kMaxLingering) DropOldest();
  lingering_.emplace_back(context_.now + kLinger, port);
}

void PortTable::Expire() {
  while (deadline() <= context_.now) DropOldest();
}

void PortTable::DropOldest() {
  Drop(lingering_.front().second);
  lingering_.pop_front();
}

void PortTable::Drop(uint16_t port) {
  if (--holders_[port] > 0) return;
  holders_.erase(port);
  context_.outside.Claim(transport_, port, false);
}

}  // namespace picket::packet
