#include "netstack/stack.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/epoll.h>

#include <algorithm>
#include <charconv>

#include "absl/container/flat_hash_set.h"
#include "base/plain_bytes.h"
#include "base/strings.h"
#include "netstack/families.h"
#include "wire/control.pb.h"

namespace picket::netstack {
namespace {

constexpr size_t kLeastBetweenSweeps = 128;
constexpr size_t kMaxDeparted = 1024;
// As wire/gate.proto has them.
constexpr std::array<info::Prefix, 2> kNameBlocks = {
    {{{AF_INET, {198, 18}}, 15}, {{AF_INET6, {0xfd, 0x70, 0x69, 0x63, 0x6b, 0x65}}, 96}}};

// The kernel writes this text in one piece, a line for each file: "tfd: ... ino:HEX sdev:...".
Result<absl::flat_hash_set<Inode>> InodesIn(int epoll) {
  const std::string text = TRY(ReadFileAt(AT_FDCWD, Cat("self/fdinfo/", epoll), size_t{1} << 30));
  constexpr std::string_view kLabel = " ino:";
  absl::flat_hash_set<Inode> inodes;
  for (size_t at = text.find(kLabel); at != std::string::npos; at = text.find(kLabel, at + 1)) {
    uint64_t number = 0;
    std::from_chars(text.data() + at + kLabel.size(), text.data() + text.size(), number, 16);
    inodes.insert(static_cast<Inode>(number));
  }
  return inodes;
}

Result<NewSocket> MakeSocket(Stack& stack, Socket::Kind kind, int flags, uid_t owner) {
  if (kind.family == AF_NETLINK) return MakeNetlinkSocket(stack, kind, flags, owner);
  if (kind.family != AF_INET && kind.family != AF_INET6) return Errno{EAFNOSUPPORT};
  if (kind.protocol < 0 || kind.protocol >= IPPROTO_MAX) return Errno{EINVAL};
  const bool echo = info::IsEcho(kind.family, kind.protocol) && stack.outside() != nullptr;
  if (kind.type == SOCK_RAW && (!echo || stack.policed())) return Errno{EPERM};
  if (echo && (kind.type == SOCK_DGRAM || kind.type == SOCK_RAW)) {
    if (stack.policed()) return Errno{EACCES};
    return MakeUdpSocket(stack, kind, flags, owner);
  }
  if (kind.type != SOCK_STREAM && kind.type != SOCK_DGRAM) return Errno{ESOCKTNOSUPPORT};
  const bool stream = kind.type == SOCK_STREAM;
  if (kind.protocol != 0 && kind.protocol != (stream ? IPPROTO_TCP : IPPROTO_UDP)) {
    return Errno{EPROTONOSUPPORT};
  }
  if (stream) return MakeTcpSocket(stack, kind.family, flags, owner);
  return MakeUdpSocket(stack, {kind.family, SOCK_DGRAM, IPPROTO_UDP}, flags, owner);
}

Result<OwnedFd> MakeUnixSocket(Socket::Kind kind, int flags) {
  if (kind.protocol != 0 && kind.protocol != PF_UNIX) return Errno{EPROTONOSUPPORT};
  if (kind.type == SOCK_RAW) kind.type = SOCK_DGRAM;
  if (kind.type != SOCK_STREAM && kind.type != SOCK_DGRAM && kind.type != SOCK_SEQPACKET) {
    return Errno{ESOCKTNOSUPPORT};
  }
  return stand_in::Make(kind.type | flags);
}

}  // namespace

std::optional<ContainerConfig> ContainerConfigOf(const wire::Spec& spec) {
  if (!spec.has_container_network()) return std::nullopt;
  const wire::ContainerNetwork& given = spec.container_network();
  return ContainerConfig{given.policed(),
                         {given.name_servers().begin(), given.name_servers().end()},
                         {given.socket_paths().begin(), given.socket_paths().end()}};
}

Result<std::unique_ptr<Stack>> Stack::Create(StackConfig config) {
  OwnedFd events = TRY(Own(epoll_create1(EPOLL_CLOEXEC)));
  OwnedFd census = TRY(Own(epoll_create1(EPOLL_CLOEXEC)));
  auto stack = std::make_unique<Stack>(std::move(events), std::move(census), config);
  TRY(stack->gate_.Start(stack->poller_, std::move(config.gate),
                         [raw = stack.get()](const Incoming& incoming) {
                           return ConnectFromOutside(*raw, incoming);
                         }));
  if (config.container) stack->outside_ = TRY(Outside::Start(stack->poller_, stack->gate_));
  return stack;
}

Stack::Stack(OwnedFd events, OwnedFd census, const StackConfig& config)
    : network_(info::SandboxNetwork(config.gate.valid() && !config.container)),
      host_sockets_(config.host_sockets),
      container_(config.container),
      poller_(std::move(events), config.max_channels),
      resolver_(poller_, gate_),
      census_(std::move(census)),
      sweep_at_(kLeastBetweenSweeps) {}

const info::Network& Stack::network() {
  if (!outside_ || !gate_.TakeNetworkChange()) return network_;
  if (Result<info::Network> now = outside_->Describe(); now.ok()) network_ = std::move(*now);
  return network_;
}

bool Stack::IsNameServer(const Endpoint& endpoint) const {
  if (!container_) return Same(endpoint, kResolver);
  return endpoint.port == kResolver.port &&
         std::ranges::count(container_->name_servers, RawBytes(endpoint.address)) > 0;
}

bool Stack::StandsForName(const Address& address) const {
  return policed() && std::ranges::any_of(kNameBlocks, [&](const info::Prefix& block) {
           return block.Contains(address);
         });
}

Result<Address> Stack::SourceFor(const Address& destination) {
  if (IsLoopback(destination)) return Loopback(destination.family);
  if (!outside_) return destination.family == AF_INET ? info::kUplink4 : info::kUplink6;
  if (IsLocal(destination)) return destination;
  // What the sentry or the gate stands in for needs no route, but programs should not take IPv6
  // for usable where it is not.
  const bool inside = IsNameServer({destination, kResolver.port}) ||
                      (StandsForName(destination) && destination.family == AF_INET);
  const info::Route* route = network_.RouteTo(destination);
  if (route == nullptr && !inside) return Errno{ENETUNREACH};
  const Address source = network_.SourceBy(route != nullptr ? *route : info::Route(), destination);
  return source.IsUnspecified() ? Loopback(destination.family) : source;
}

Result<OwnedFd> Stack::Open(const Caller& caller, Socket::Kind kind, int flags) {
  if (kind.family == AF_UNIX) return MakeUnixSocket(kind, flags);
  TRY(MakeRoom());
  NewSocket made = TRY(MakeSocket(*this, kind, flags, caller.uid()));
  TRY(Add(made.fd.get(), std::move(made.socket)));
  return std::move(made.fd);
}

Result<std::shared_ptr<Socket>> Stack::Find(const Loan& loan, Inode inode) {
  if (const auto found = sockets_.find(inode); found != sockets_.end()) return found->second;
  TRY(MakeRoom());
  auto socket =
      AdoptUnixSocket(*this, TRY(stand_in::GetInt(loan.fd, SO_TYPE)), inode, loan.caller.uid());
  TRY(Add(loan.fd, socket));
  return socket;
}

Result<OwnedFd> Stack::Renew(const Caller& caller, Socket& spent, int flags) {
  OwnedFd fd = TRY(Open(caller, spent.kind(), flags));
  const Loan loan{fd.get(), caller};
  const std::shared_ptr<Socket> heir = TRY(Find(loan, TRY(stand_in::InodeOf(fd.get()))));
  spent.PassOptions(*heir, loan);
  spent.PassAddress(*heir, loan);
  return fd;
}

Result<> Stack::MakeRoom() {
  if (sockets_.size() >= std::min(sweep_at_, kMaxSockets) || arrivals_ >= kMaxSockets ||
      poller_.full())
    Sweep();
  if (sockets_.size() >= kMaxSockets) return Errno{ENFILE};
  return Ok{};
}

Result<> Stack::Add(int fd, std::shared_ptr<Socket> socket) {
  epoll_event nothing{.events = EPOLLONESHOT};
  TRY(Succeeded(epoll_ctl(census_.get(), EPOLL_CTL_ADD, fd, &nothing)));
  std::shared_ptr<Socket>& slot = sockets_[socket->inode()];
  if (slot) slot->Retire();  // Inode numbers come round again.
  slot = std::move(socket);
  // A closed one keeps its channels until it is swept.
  if (poller_.cramped()) sweep_at_ = std::min(sweep_at_, sockets_.size() * 65 / 64 + 8);
  return Ok{};
}

Result<> Stack::ReserveArrival() {
  if (arrivals_ >= kMaxSockets) return Errno{ENOBUFS};
  ++arrivals_;
  return Ok{};
}

void Stack::MarkClosedSockets() {
  const Result<absl::flat_hash_set<Inode>> open = InodesIn(census_.get());
  if (!open.ok()) return;
  for (const auto& [inode, socket] : sockets_) {
    if (!open->contains(inode)) socket->MarkClosed();
  }
}

void Stack::Sweep() {
  const Result<absl::flat_hash_set<Inode>> open = InodesIn(census_.get());
  if (!open.ok()) return;
  std::vector<std::shared_ptr<Socket>> closed;
  for (const auto& [inode, socket] : sockets_) {
    if (!open->contains(inode)) closed.push_back(socket);
  }
  for (const std::shared_ptr<Socket>& socket : closed) {
    socket->MarkClosed();
    socket->Retire();
    sockets_.erase(socket->inode());
    if (socket->type() != SOCK_DGRAM || socket->UnixAddress().empty()) continue;
    if (departed_.size() >= kMaxDeparted) departed_.pop_front();
    departed_.emplace_back(socket->inode(), socket->UnixAddress());
  }
  sweep_at_ = sockets_.size() + std::max(sockets_.size(), kLeastBetweenSweeps);
}

std::vector<info::SocketInfo> Stack::List() {
  MarkClosedSockets();
  UnreadBytes unread = count_unread_ ? count_unread_() : UnreadBytes();
  std::vector<info::SocketInfo> list;
  for (const auto& [inode, socket] : sockets_) {
    if (socket->closed()) continue;
    info::SocketInfo& entry = list.emplace_back(socket->Describe());
    if (entry.type == SOCK_STREAM && entry.state == info::SocketState::kEstablished) {
      entry.receive_queue = unread[entry.inode];
    }
  }
  std::ranges::sort(list, {}, &info::SocketInfo::inode);
  return list;
}

std::string Stack::GuestName(const std::string& name) const {
  const std::optional<Inode> inode = stand_in::InodeIn(name);
  if (!inode) return name;  // None, or one that the kernel chose.
  std::string address;
  if (const auto found = sockets_.find(*inode); found != sockets_.end()) {
    address = found->second->UnixAddress();
  } else {
    const auto gone = std::ranges::find(departed_, *inode, &std::pair<Inode, std::string>::first);
    if (gone != departed_.end()) address = gone->second;
  }
  return address.empty() ? Encode<sa_family_t>(AF_UNIX) : address;
}

std::string Stack::HostSocketAt(const Caller& caller, const std::string& path) const {
  if (host_sockets_.empty()) return {};
  for (const std::string& form : {path, caller.Absolute(path)}) {
    if (std::ranges::count(host_sockets_, form) > 0) return form;
  }
  return {};
}

std::string Stack::VolumeSocketAt(const Caller& caller, const std::string& path) const {
  if (!container_ || container_->socket_paths.empty()) return {};
  const Result<FilePlace> place = caller.PlaceOfSocketFile(path);
  const auto volume = place.ok() ? volumes_.find(place->mount) : volumes_.end();
  if (volume == volumes_.end()) return {};
  std::string absolute = volume->second + place->path;
  for (const std::string& allowed : container_->socket_paths) {
    if (absolute == allowed || absolute.starts_with(allowed + "/")) return absolute;
  }
  return {};
}

Result<OwnedFd> Stack::Meet(int fd) {
  if (!meeting_place_.valid()) {
    OwnedFd listener = TRY(stand_in::Make(SOCK_STREAM | SOCK_NONBLOCK));
    meeting_name_ = stand_in::NameFor(TRY(stand_in::InodeOf(listener.get())));
    TRY(stand_in::Bind(listener.get(), meeting_name_));
    TRY(stand_in::Listen(listener.get()));
    meeting_place_ = std::move(listener);
  }
  // The guest cannot connect by itself, so the one connection that waits here is this one.
  TRY(stand_in::Connect(fd, meeting_name_));
  Result<OwnedFd> far_end = stand_in::Accept(meeting_place_.get(), SOCK_NONBLOCK);
  if (!far_end.ok()) meeting_place_ = {};  // Or the next caller would get it.
  return far_end;
}

}  // namespace picket::netstack
