#include "netstack/ports.h"

#include <netinet/in.h>
#include <sys/random.h>

#include <algorithm>

#include "base/plain_bytes.h"
#include "netstack/info/proc_net.h"
#include "netstack/stack.h"

namespace picket::netstack {
namespace {

constexpr int kEphemeralPorts = info::kLastEphemeralPort - info::kFirstEphemeralPort + 1;
constexpr int kTriesForCommonPort = 16;
constexpr int kOutletBuffer = 1024 * 1024;

uint16_t RandomPort() {
  uint16_t number = 0;
  Succeeded(getrandom(&number, sizeof number, GRND_NONBLOCK)).IgnoreError();  // Any will do.
  return info::kFirstEphemeralPort + number % kEphemeralPorts;
}

bool IsClosed(const Binding* binding) { return binding->socket().closed(); }

}  // namespace

PortTable::PortTable() : last_given_(RandomPort()) {}

uint16_t PortTable::FreePort() {
  for (int tries = 0; tries < kEphemeralPorts; ++tries) {
    if (++last_given_ > info::kLastEphemeralPort) last_given_ = info::kFirstEphemeralPort;
    const auto found = owners_.find(last_given_);
    if (found == owners_.end() || std::ranges::all_of(found->second, IsClosed)) return last_given_;
  }
  return 0;
}

std::vector<Binding*> PortTable::Find(const Endpoint& endpoint) const {
  const auto found = owners_.find(endpoint.port);
  if (found == owners_.end()) return {};
  std::vector<Binding*> owners(found->second.rbegin(), found->second.rend());
  const auto match = [&](const Binding* owner) { return owner->Match(endpoint.address); };
  std::erase_if(owners, [&](const Binding* owner) { return IsClosed(owner) || match(owner) == 0; });
  std::ranges::stable_sort(owners, std::greater(), match);
  return owners;
}

Binding& Spread(const std::vector<Binding*>& owners, const Address& address, uint16_t source_port) {
  Binding& first = *owners.front();
  if (first.socket().Option(SOL_SOCKET, SO_REUSEPORT) == 0) return first;
  const auto equals = std::ranges::count_if(
      owners, [&](const Binding* owner) { return owner->Match(address) == first.Match(address); });
  return *owners[source_port % equals];
}

Binding::Binding(Socket& socket, PortTable& table)
    : local{{socket.family()}}, socket_(socket), table_(table), asked_(local) {}

Binding::~Binding() { Release(); }

void Binding::List() {
  if (!std::exchange(listed_, true)) table_.owners_[local.port].push_back(this);
}

void Binding::Release() {
  LetGo();
  if (!std::exchange(listed_, false)) return;
  const auto found = table_.owners_.find(local.port);
  std::erase(found->second, this);
  if (found->second.empty()) table_.owners_.erase(found);
}

bool Binding::v6_only() const {
  return socket_.Option(SOL_IPV6, IPV6_V6ONLY) != 0 ||
         (socket_.is_echo() && socket_.family() == AF_INET6);
}

int Binding::Match(const Address& address) const {
  if (!local.address.IsUnspecified()) return local.address == address ? 3 : 0;
  if (local.address.family == address.family) return 2;
  return address.family == AF_INET && !v6_only() ? 1 : 0;
}

bool Binding::Conflicts(const Binding& other) const {
  const auto both = [&](int option) {
    return socket_.Option(SOL_SOCKET, option) != 0 && other.socket_.Option(SOL_SOCKET, option) != 0;
  };
  if (Match(other.local.address) == 0 && other.Match(local.address) == 0) return false;
  if (both(SO_REUSEADDR) && !other.listening) return false;
  if (both(SO_REUSEPORT) && socket_.owner() == other.socket_.owner()) return false;
  return other.socket_.IsOpen();
}

Result<> Binding::CheckAlone() const {
  const auto found = table_.owners_.find(local.port);
  if (found == table_.owners_.end()) return Ok{};
  for (const Binding* other : found->second) {
    if (other != this && Conflicts(*other)) return Errno{EADDRINUSE};
  }
  return Ok{};
}

Result<> Binding::EnsurePort() {
  if (bound()) return Ok{};
  local.port = table_.FreePort();
  if (!bound()) {
    socket_.stack().MarkClosedSockets();
    local.port = table_.FreePort();
  }
  if (!bound()) return Errno{EADDRNOTAVAIL};
  List();
  return Ok{};
}

Result<> Binding::Bind(const Caller& caller, std::string_view address) {
  const Endpoint wanted = TRY(ParseEndpoint(socket_.family(), address));
  const bool any = wanted.address.IsUnspecified();
  const bool old_style = socket_.family() == AF_INET && FamilyOf(address) == AF_UNSPEC && any;
  if (FamilyOf(address) != socket_.family() && !old_style) return Errno{EAFNOSUPPORT};
  if (v6_only() && wanted.address.family == AF_INET) return Errno{EINVAL};
  const bool low = wanted.port != 0 && wanted.port < IPPORT_RESERVED;
  // The namespace's own settings decide these for a container.
  if (socket_.stack().outside() == nullptr) {
    if (!any && !socket_.stack().IsLocal(wanted.address) &&
        socket_.Option(SOL_IP, IP_FREEBIND) == 0) {
      return Errno{EADDRNOTAVAIL};
    }
    if (low && !caller.MayBindLowPorts()) return Errno{EACCES};
  }
  if (bound()) return Errno{EINVAL};

  const Result<> taken = socket_.stack().outside() == nullptr
                             ? BindInside(wanted)
                             : BindInBoth({wanted, caller.GetOrigin(), caller.MayBindLowPorts()});
  if (taken.ok()) asked_ = wanted;
  return taken;
}

Result<> Binding::BindInside(const Endpoint& wanted) {
  local = wanted;
  if (wanted.port == 0 ? !EnsurePort().ok() : !CheckAlone().ok()) {
    local = asked_;
    return Errno{EADDRINUSE};
  }
  List();
  return Ok{};
}

Result<> Binding::BindInBoth(const Outside::Wish& wish) {
  for (int tries = wish.local.port == 0 ? kTriesForCommonPort : 1; tries > 0; --tries) {
    const uint16_t number = TRY(Hold(wish));
    if (BindInside({wish.local.address, number}).ok()) return Ok{};
    LetGo();
  }
  return Errno{EADDRINUSE};
}

Result<uint16_t> Binding::Hold(const Outside::Wish& wish) {
  SocketPair pair;
  std::unique_ptr<Channel> outlet;
  if (socket_.type() == SOCK_DGRAM) {
    pair = TRY(MakeMessagePair());
    TRY(stand_in::SetOption(pair.ours.get(), SO_SNDBUF, Encode(kOutletBuffer)));
    outlet = TRY(socket_.stack().poller().Open(std::move(pair.ours), on_outlet_readable));
  }
  const Outside::Held held = TRY(socket_.stack().outside()->Hold(*this, wish, pair.theirs.get()));
  held_ = held.id;
  outlet_ = std::move(outlet);
  return held.number;
}

Result<> Binding::HoldOutside(const Origin& origin) {
  if (held_ != PortId::kNone) return Ok{};
  if (!bound()) return BindInBoth({local, origin});
  // The stack chose this port, before it was known that traffic would leave. If it is taken
  // there, peers see another.
  Result<uint16_t> number = Hold({{asked_.address, local.port}, origin});
  if (number.Is(EADDRINUSE) && socket_.type() == SOCK_DGRAM) {
    number = Hold({{asked_.address, 0}, origin});
  }
  TRY(number);
  return Ok{};
}

void Binding::LetGo() {
  outlet_.reset();
  if (held_ != PortId::kNone) socket_.stack().outside()->Drop(std::exchange(held_, PortId::kNone));
}

void Binding::OnDialled(const Endpoint& real) {
  // The connection has the port from here on.
  if (held_ != PortId::kNone) return LetGo();
  if (real.address.family != local.address.family) return;
  Release();
  local = real;
}

void Binding::Relax() {
  if (asked_.port == 0) Release();
  local = asked_;
  remote.reset();
}

Result<Endpoint> Binding::ParseDestination(std::string_view address) const {
  // Only a UDP socket of IPv6 takes the other family's form.
  const bool plain = socket_.type() == SOCK_DGRAM && FamilyOf(address) == AF_INET;
  const int family = plain ? AF_INET : socket_.family();
  Endpoint destination = TRY(ParseEndpoint(family, address));
  if (FamilyOf(address) != family) return Errno{EAFNOSUPPORT};
  if (v6_only() && destination.address.family == AF_INET) return Errno{ENETUNREACH};
  if (socket_.is_echo()) destination.port = 0;
  if (destination.address.IsUnspecified())
    destination.address = Loopback(destination.address.family);
  return destination;
}

Result<Address> Binding::SourceFor(const Address& destination) const {
  if (!local.address.IsUnspecified()) {
    if (local.address.family != destination.family) return Errno{ENETUNREACH};
    return local.address;
  }
  return socket_.stack().SourceFor(destination);
}

void Binding::Describe(info::SocketInfo& info) const {
  info.local = {SeenAs(socket_.family(), local.address), local.port};
  if (remote) info.remote = {SeenAs(socket_.family(), remote->address), remote->port};
  // Linux counts a socket that is bound to one IPv6 address as such too.
  info.v6_only = v6_only() || (local.address.family == AF_INET6 && !local.address.IsUnspecified());
}

}  // namespace picket::netstack
