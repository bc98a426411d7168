#include "netstack/outside.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>

#include "base/plain_bytes.h"
#include "netstack/stack.h"
#include "wire/gate_launch.h"
#include "wire/gate_ports.pb.h"

namespace picket::netstack {
namespace {

using Description = wire::NetworkDescription;

constexpr size_t kMaxOutsideReply = 256;
constexpr size_t kMaxDescription = size_t{192} * 1024;
constexpr size_t kPortsPerRelease = 1024;
// Counted in short waits, so that the time that a container is paused for does not use it up.
constexpr int kPatienceSeconds = 20;

// Unlike AddressOf, this keeps a mapped address as it is. No bytes give the unspecified one.
Address InFamily(int family, std::string_view bytes) {
  return {family, Decode<std::array<uint8_t, 16>>(bytes.substr(0, Address{family}.size()))};
}

info::Prefix PrefixIn(const Description::Prefix& given) {
  const Address address =
      InFamily(given.address().size() == 4 ? AF_INET : AF_INET6, given.address());
  return {address, static_cast<uint8_t>(std::min<size_t>(given.length(), 8 * address.size()))};
}

info::Network NetworkIn(const Description& given) {
  info::Network network;
  for (const Description::Interface& link : given.interfaces()) {
    network.interfaces.push_back({link.index(), link.name(), static_cast<uint16_t>(link.type()),
                                  link.flags(), link.mtu(),
                                  Decode<std::array<uint8_t, 6>>(link.hardware_address())});
    for (const Description::Prefix& own : link.addresses()) {
      network.interfaces.back().addresses.push_back(PrefixIn(own));
    }
  }
  for (const Description::Route& route : given.routes()) {
    if (network.FindByIndex(route.interface()) == nullptr) continue;
    const info::Prefix destination = PrefixIn(route.destination());
    const int family = destination.address.family;
    network.routes.push_back({destination, InFamily(family, route.gateway()),
                              InFamily(family, route.source()), route.interface(),
                              static_cast<uint8_t>(route.table()), route.metric()});
  }
  return network;
}

void FillBind(const Binding& owner, const Outside::Wish& wish, wire::PortRequest::Bind& bind) {
  const Socket& socket = owner.socket();
  bind.set_udp(socket.type() == SOCK_DGRAM);
  bind.set_echo(socket.is_echo());
  bind.mutable_local()->set_address(RawBytes(wish.local.address));
  bind.mutable_local()->set_port(wish.local.port);
  if (wish.local.address.IsLinkLocal()) {
    const info::Interface* link = socket.stack().network().Owner(wish.local.address);
    if (link != nullptr) bind.set_interface(link->index);
  }
  bind.set_v6_only(owner.v6_only());
  bind.set_reuse_address(socket.Option(SOL_SOCKET, SO_REUSEADDR) != 0);
  bind.set_reuse_port(socket.Option(SOL_SOCKET, SO_REUSEPORT) != 0);
  bind.set_free_bind(socket.Option(SOL_IP, IP_FREEBIND) != 0);
  bind.set_privileged(wish.privileged);
  bind.set_program(wish.origin.program.substr(0, wire::kMaxProgram));
  bind.set_pid(wish.origin.pid);
}

}  // namespace

Result<std::unique_ptr<Outside>> Outside::Start(Poller& poller, GateClient& gate) {
  auto outside = std::make_unique<Outside>();
  SocketPair pair = TRY(MakeMessagePair());
  outside->link_ = std::move(pair.ours);
  gate.ServePorts(std::move(pair.theirs));
  OwnedFd timer = TRY(Own(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC)));
  outside->timer_ = TRY(poller.Open(std::move(timer), [raw = outside.get()] { raw->Tick(); }));
  return outside;
}

// ETIMEDOUT if the gate may yet do it.
Result<wire::PortReply> Outside::Ask(wire::PortRequest& request, int passed) {
  request.set_id(++last_request_);
  if (!SendMessage(link_.get(), request.SerializeAsString(), passed, MSG_DONTWAIT).ok()) {
    return Errno{ENETDOWN};
  }
  for (int waited = 0; waited < kPatienceSeconds;) {
    pollfd state{.fd = link_.get(), .events = POLLIN};
    if (poll(&state, 1, 1000) == 0) ++waited;
    const Result<Message> message = ReceiveMessage(
        link_.get(), request.has_describe() ? kMaxDescription : kMaxOutsideReply, MSG_DONTWAIT);
    if (message.Is(EAGAIN) || message.Is(EMSGSIZE)) continue;
    wire::PortReply reply;
    if (!message.ok() || !reply.ParseFromString(message->bytes)) return Errno{ENETDOWN};
    if (reply.id() != request.id()) continue;  // It came too late.
    if (reply.error() != 0) return Errno{reply.error()};
    return reply;
  }
  return Errno{ETIMEDOUT};
}

Result<info::Network> Outside::Describe() {
  wire::PortRequest request;
  request.set_describe(true);
  return NetworkIn(TRY(Ask(request)).network());
}

Result<Outside::Held> Outside::Hold(Binding& owner, const Wish& wish, int datagrams) {
  if (wish.local.port != 0) ReleaseClosed(wish.local.port);
  wire::PortRequest request;
  FillBind(owner, wish, *request.mutable_bind());
  const auto ask = [&] {
    request.mutable_bind()->set_port(++last_port_);
    return Ask(request, datagrams);
  };
  Result<wire::PortReply> reply = ask();
  if (reply.Is(ENOBUFS)) {
    std::vector<PortId> all;
    all.reserve(ports_.size());
    for (const auto& [id, port] : ports_) all.push_back(id);
    Release(all);
    reply = ask();
  }
  const PortId id{request.bind().port()};
  if (reply.Is(ETIMEDOUT)) Drop(id);
  const auto number = static_cast<uint16_t>(TRY(std::move(reply)).number());
  ports_[id] = {&owner, number};
  SetTicking(true);
  return Held{id, number};
}

Result<> Outside::Listen(PortId id, bool reuse_port) {
  if (const auto found = ports_.find(id); found != ports_.end()) {
    ReleaseClosed(found->second.number);
  }
  wire::PortRequest request;
  request.mutable_listen()->set_port(static_cast<uint64_t>(id));
  request.mutable_listen()->set_reuse_port(reuse_port);
  TRY(Ask(request));
  return Ok{};
}

Binding* Outside::Find(PortId id) const {
  const auto found = ports_.find(id);
  return found == ports_.end() ? nullptr : found->second.owner;
}

void Outside::Drop(PortId id) {
  ports_.erase(id);
  dropped_.push_back(id);
  SetTicking(true);
}

void Outside::ReleaseClosed(uint16_t number) {
  std::vector<PortId> suspects;
  for (const auto& [id, port] : ports_) {
    if (port.number == number) suspects.push_back(id);
  }
  Release(suspects);
}

void Outside::Release(const std::vector<PortId>& suspects) {
  for (const PortId id : suspects) {
    Binding* owner = Find(id);
    if (owner == nullptr || owner->socket().IsOpen()) continue;
    if (owner->socket().type() == SOCK_DGRAM) owner->socket().Retire();  // It sends its last.
    owner->LetGo();
  }
  while (!dropped_.empty()) {
    wire::PortRequest request;
    for (size_t i = 0; i < kPortsPerRelease && !dropped_.empty(); ++i, dropped_.pop_back()) {
      request.mutable_release()->add_ports(static_cast<uint64_t>(dropped_.back()));
    }
    Ask(request).IgnoreError();  // It is done late, or the gate has gone.
  }
}

void Outside::Tick() {
  uint64_t count = 0;
  if (read(timer_->fd(), &count, sizeof count) < 0) return;
  std::vector<PortId> suspects;
  auto next = ports_.upper_bound(last_checked_);
  for (; suspects.size() < std::min(ports_.size(), kChecksPerTick); ++next) {
    if (next == ports_.end()) next = ports_.begin();
    suspects.push_back(last_checked_ = next->first);
  }
  Release(suspects);
  SetTicking(!ports_.empty());
}

void Outside::SetTicking(bool ticking) {
  if (std::exchange(ticking_, ticking) == ticking) return;
  const timespec period{0, ticking ? kTickMilliseconds * 1'000'000L : 0};
  const itimerspec setting{period, period};
  timerfd_settime(timer_->fd(), 0, &setting, nullptr);
}

}  // namespace picket::netstack
