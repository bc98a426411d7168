#include "netstack/gate/packet_uplink.h"

#include <linux/if_arp.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/random.h>

#include <algorithm>

#include "wire/uplink.h"

namespace picket::gate {
namespace {

constexpr size_t kMostCachedRoutes = 4096;
// Not every change of routing is announced.
constexpr packet::Duration kRouteMemory = std::chrono::seconds(1);
constexpr uint64_t kSharesOfMemory = 16;  // Each direction gets one.
constexpr int kLongestPatience = 60'000;

packet::Time PacketTime() {
  return std::chrono::time_point_cast<packet::Duration>(std::chrono::steady_clock::now());
}

// On every address.
Result<OwnedFd> BindInKernel(int type, uint16_t port) {
  int family = AF_INET6;
  Result<OwnedFd> made = Own(socket(family, type | SOCK_CLOEXEC, 0));
  if (made.Is(EAFNOSUPPORT)) made = Own(socket(family = AF_INET, type | SOCK_CLOEXEC, 0));
  OwnedFd holder = TRY(std::move(made));
  const SocketAddress address = AddressFor(family, {.port = port});
  TRY(Succeeded(bind(holder.get(), &address.any, sizeof address)));
  return holder;
}

// Send buffers come and go all the time. By default each would be mapped and faulted in anew.
void KeepFreedBuffers() {
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
  mallopt(M_TRIM_THRESHOLD, 8 << 20);
}

}  // namespace

Result<std::unique_ptr<PacketUplink>> PacketUplink::Start(Poller& poller, NamespaceView view,
                                                          Parts parts) {
  packet::Secret secret;
  TRY(Succeeded(getrandom(secret.data(), secret.size(), 0)));
  TRY(poller.Set(parts.frames.get(), {Source::kFrames}, EPOLLIN));
  const uint64_t memory = parts.limits.memory;
  const bool alone = parts.doorbell.valid();
  if (alone) TRY(poller.Set(parts.doorbell.get(), {Source::kDoorbell}, EPOLLIN | EPOLLONESHOT));
  void* marks = mmap(nullptr, wire::kPortTableSize, PROT_READ | PROT_WRITE, MAP_SHARED,
                     parts.port_table.get(), 0);
  if (marks == MAP_FAILED) return LastErrno();
  std::unique_ptr<PacketUplink> uplink(
      new PacketUplink(poller, std::move(view), std::move(parts), static_cast<uint8_t*>(marks)));
  packet::Surroundings& surroundings = *uplink;
  uplink->stack_ =
      std::make_unique<packet::Stack>(surroundings, packet::Interface(), secret, PacketTime());
  TRY(uplink->ReadInterface());
  if (memory > 0) {
    uplink->stack_->tcp().LimitBuffers(std::min(memory / kSharesOfMemory, packet::Budget::kUsual));
  }
  if (alone) {
    uplink->stack_->tcp().UseKernelPortsToo();
    uplink->Mark(0, wire::kAnswerMark, true);
  }
  KeepFreedBuffers();
  return uplink;
}

PacketUplink::PacketUplink(Poller& poller, NamespaceView view, Parts parts, uint8_t* marks)
    : poller_(poller),
      view_(std::move(view)),
      interface_(parts.interface),
      socket_(std::move(parts.frames)),
      doorbell_(std::move(parts.doorbell)),
      marks_(marks),
      shared_(!doorbell_.valid()),
      most_reserved_(parts.limits.descriptors) {}

PacketUplink::~PacketUplink() {
  stack_.reset();
  munmap(marks_, wire::kPortTableSize);
}

Result<> PacketUplink::ReadInterface() {
  routes_.clear();
  packet::Interface own;
  const wire::NetworkDescription network = TRY(view_.Describe(poller_, Source::kInterface));
  for (const wire::NetworkDescription::Interface& link : network.interfaces()) {
    if (link.index() != interface_) {
      if (link.type() != ARPHRD_LOOPBACK && !link.addresses().empty()) Share();
      continue;
    }
    own.mac = Decode<packet::Mac>(link.hardware_address());
    own.mtu = link.mtu();
    for (const wire::NetworkDescription::Prefix& prefix : link.addresses()) {
      const auto address = policy::IpAddress::FromBytes(prefix.address());
      if (address) own.addresses.push_back(*address);
    }
  }
  stack_->SetInterface(std::move(own));
  return Ok{};
}

bool PacketUplink::Carries(const policy::IpAddress& local, const policy::IpAddress& peer) {
  const Result<packet::Route> route = FindRoute(peer, false);
  return route.ok() &&
         stack_->interface().Has(packet::IsUnspecified(local) ? route->source : local);
}

// What came by this interface is answered by it, wherever the kernel would send the answer.
Result<packet::Route> PacketUplink::RouteTo(const policy::IpAddress& destination) {
  const Result<packet::Route> route = FindRoute(destination, false);
  return route.Is(EXDEV) ? FindRoute(destination, true) : route;
}

Result<packet::Route> PacketUplink::FindRoute(const policy::IpAddress& destination, bool forced) {
  const std::pair key(destination, forced);
  if (const auto known = routes_.find(key); known != routes_.end()) return known->second;
  if (routes_.size() >= kMostCachedRoutes) routes_.clear();
  return routes_.emplace(key, view_.RouteBy(interface_, destination, forced)).first->second;
}

// A mark would take the traffic of whoever has that port in the kernel, or gets it later.
bool PacketUplink::Reserve(packet::Transport transport, uint16_t port) {
  if (transport == packet::Transport::kEcho || reserved_.contains({transport, port})) return true;
  if (reserved_.size() >= most_reserved_) return false;
  Result<OwnedFd> holder =
      BindInKernel(transport == packet::Transport::kTcp ? SOCK_STREAM : SOCK_DGRAM, port);
  if (!holder.ok()) return false;
  if (shared_) reserved_[{transport, port}] = std::move(holder).value();
  return true;
}

void PacketUplink::Claim(packet::Transport transport, uint16_t port, bool claimed) {
  if (!claimed) reserved_.erase({transport, port});
  constexpr std::array kMarks = {wire::kTcpMark, wire::kUdpMark, wire::kEchoMark};
  Mark(port, kMarks[static_cast<size_t>(transport)], claimed);
}

void PacketUplink::Mark(uint16_t port, uint8_t mark, bool on) {
  marks_[port] = on ? marks_[port] | mark : marks_[port] & ~mark;
}

Result<packet::Port> PacketUplink::Listen(packet::Binding binding) {
  packet::Port port = TRY(stack_->tcp().Listen(std::move(binding)));
  const uint16_t number = port->local.port;
  ++listeners_[number];
  Mark(number, wire::kDoorbellMark, !shared_);
  auto close = [this, number, unbind = port.get_deleter()](const packet::Binding* ended) {
    unbind(ended);
    if (--listeners_[number] > 0) return;
    listeners_.erase(number);
    Mark(number, wire::kDoorbellMark, false);
  };
  return packet::Port(port.release(), std::move(close));
}

void PacketUplink::Share() {
  shared_ = true;
  for (const auto& [port, count] : listeners_) Mark(port, wire::kDoorbellMark, false);
}

void PacketUplink::BeginTurn() {
  const packet::Time now = PacketTime();
  stack_->SetTime(now);
  if (now < routes_expire_) return;
  routes_.clear();
  routes_expire_ = now + kRouteMemory;
}

void PacketUplink::OnEvent(Source source) {
  if (source == Source::kFrames) socket_.ReceiveInto(*stack_);
  if (source == Source::kDoorbell) Share();
  // If this fails, the next change brings another try.
  if (source == Source::kInterface) ReadInterface().IgnoreError();
}

std::vector<Token> PacketUplink::TakeNews() {
  std::vector<Token> news = std::exchange(news_, {});
  for (const uint64_t tag : stack_->tcp().TakeNews()) news.push_back(Token::Unpack(tag));
  return news;
}

void PacketUplink::EndTurn() {
  stack_->Flush();
  socket_.Flush();
}

int PacketUplink::Patience() const {
  if (!news_.empty() || stack_->tcp().has_news()) return 0;
  const packet::Time deadline = stack_->deadline();
  if (deadline == packet::kNever) return -1;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - PacketTime());
  return std::clamp<int64_t>(left.count(), 0, kLongestPatience);
}

}  // namespace picket::gate
