// UDP, on SOCK_DGRAM stand-ins.
//
// A stand-in holds bare payloads, so that a plain read works. The rest of a datagram, its Envelope,
// is the name of the socket that it is sent from: a courier, made for that one datagram. Every
// datagram passes through the stack, which drops it when the receiver is full, as UDP does.
//
// A plain write needs the stand-in to have a peer, so a connected socket gets one of the stack's,
// its tether. The kernel then lets nobody else send to it.
//
// What leaves the sandbox goes by a flow for each destination. A container's goes by its port's
// outlet instead, unless a policy rules and the socket was not bound or the destination is a name.
// A container's ICMP echo socket is one of these too, and uses its outlet for everything.

#include <netinet/in.h>
#include <netinet/udp.h>
#include <sys/random.h>

#include <algorithm>
#include <climits>
#include <list>

#include "base/plain_bytes.h"
#include "netstack/families.h"
#include "netstack/raw_echo.h"
#include "netstack/stack.h"
#include "wire/gate_datagram.h"

namespace picket::netstack {
namespace {

constexpr size_t kMaxPayload4 = 65507;
constexpr size_t kMaxPayload6 = 65527;
constexpr size_t kMaxFlows = 64;  // Of one socket. One more ends the least recently used.
constexpr int kDatagramsPerTurn = 64;
constexpr int kDatagramsInTether = 16384;  // More than a buffer of 8 MiB holds.
constexpr int kDefaultHops = 64;

Result<> CheckSize(const Endpoint& destination, size_t size) {
  if (size > (destination.address.family == AF_INET ? kMaxPayload4 : kMaxPayload6)) {
    return Errno{EMSGSIZE};
  }
  return Ok{};
}

// Of a tethered stand-in, to which nobody else can send meanwhile.
void DiscardReceived(int fd) {
  stand_in::GetInt(fd, SO_ERROR).IgnoreError();  // It would end the loop.
  while (stand_in::Receive(fd, 0).ok()) {
  }
}

// Under Landlock, sandboxes share the abstract names, and may send with the same envelope at once.
uint64_t OwnMark() {
  static const uint64_t kMark = [] {
    uint64_t mark = 0;
    Succeeded(getrandom(&mark, sizeof mark, GRND_INSECURE)).IgnoreError();
    return mark;
  }();
  return kMark;
}

struct Envelope {
  Endpoint from;
  Endpoint to;
  int hops = kDefaultHops;
  int traffic_class = 0;

  std::string Name() const {
    return stand_in::AbstractName(SocketAddress(AF_INET6, from) + SocketAddress(AF_INET6, to) +
                                  Encode(hops) + Encode(traffic_class) + Encode(OwnMark()));
  }

  // The guest can send to its own stand-ins under other names, and then reads nonsense.
  static Envelope Parse(std::string name) {
    name.erase(0, stand_in::AbstractName("").size());
    name.resize(2 * sizeof(sockaddr_in6) + 2 * sizeof(int));
    const std::string_view numbers = std::string_view{name}.substr(2 * sizeof(sockaddr_in6));
    return {*ParseEndpoint(AF_INET6, name),
            *ParseEndpoint(AF_INET6, name.substr(sizeof(sockaddr_in6))), Decode<int>(numbers),
            Decode<int>(numbers.substr(sizeof(int)))};
  }
};

// The datagrams between one socket and one destination outside.
struct Flow {
  Flow(GateClient& client, const Envelope& replies) : gate(client), inward(replies) {}
  Flow(const Flow&) = delete;
  Flow& operator=(const Flow&) = delete;
  ~Flow() {
    if (connection) gate.Close(*connection);
  }

  GateClient& gate;
  Envelope inward;
  std::unique_ptr<Channel> channel;  // Null once it has ended.
  std::optional<ConnectionId> connection;
  std::optional<Errno> refusal;
};

class UdpSocket final : public Socket {
 public:
  UdpSocket(Stack& stack, Kind kind, Inode inode, uid_t owner)
      : Socket(stack, {kind.family, SOCK_DGRAM, kind.protocol}, inode, owner),
        binding_(*this, is_echo() ? stack.echo_ports() : stack.udp_ports()) {
    if (kind.type == SOCK_RAW) raw_.emplace();
    binding_.on_outlet_readable = [this] { ReadOutlet(); };
  }

  using Socket::NameStandIn;

  Result<> Bind(const Loan& loan, std::string_view address) override {
    return binding_.Bind(loan.caller, address);
  }

  Result<> Connect(const Loan& loan, std::string_view address, bool blocking) override;

  Result<> Shutdown(const Loan& loan, int how) override {
    TRY(Succeeded(shutdown(loan.fd, how)));
    read_shut_ = read_shut_ || how != SHUT_WR;
    write_shut_ = write_shut_ || how != SHUT_RD;
    if (!binding_.remote) return Errno{ENOTCONN};  // Linux too says so, having done it.
    return Ok{};
  }

  Result<std::string> Name(const Loan&) override { return SocketAddress(family(), binding_.local); }

  Result<std::string> PeerName(const Loan&) override {
    if (!binding_.remote) return Errno{ENOTCONN};
    return SocketAddress(family(), *binding_.remote);
  }

  Result<size_t> Send(const Loan& loan, const Datagram& datagram) override;
  Result<Datagram> Receive(const Loan& loan, size_t limit, bool peek) override;
  Result<> SetOption(const Loan& loan, int level, int name, std::string_view value) override;
  Result<std::string> GetOption(const Loan& loan, int level, int name) override {
    if (raw_ && level == SOL_SOCKET && name == SO_TYPE) return Encode<int>(SOCK_RAW);
    return Socket::GetOption(loan, level, name);
  }
  void Retire() override { ReadTether(); }

  info::SocketInfo Describe() const override {
    info::SocketInfo info = Socket::Describe();
    binding_.Describe(info);
    if (binding_.remote) info.state = info::SocketState::kEstablished;
    return info;
  }

  // ECONNREFUSED if it has closed.
  Result<> Deliver(const Envelope& envelope, std::string_view payload);

 private:
  Result<int> TakeError(int fd) override;
  Result<> Tether(int fd);
  Result<> Disconnect(int fd);
  void ReadTether(int most = kDatagramsPerTurn);
  Result<> RouteWritten(const stand_in::Received& datagram);
  void RaiseError();
  Result<Envelope> Enclose(const Endpoint& destination, const std::vector<Control>& controls) const;
  Result<> Route(const Envelope& envelope, std::string_view payload);
  Result<> SendOutside(const Envelope& envelope, std::string_view payload);
  Result<std::shared_ptr<Flow>> OpenFlow(const Envelope& envelope);
  void ReadFlow(Flow& flow);
  Result<> SendByOutlet(const Envelope& envelope, std::string_view payload);
  void ReadOutlet();
  void OnReturned(const Endpoint& peer, int error);
  std::vector<Control> Ancillary(const Envelope& envelope) const;

  Binding binding_;
  std::optional<RawEcho> raw_;
  std::unique_ptr<Channel> tether_;
  Origin origin_;  // Who last connected it, or sent outside.
  std::list<std::shared_ptr<Flow>> flows_;
  int error_ = ECONNREFUSED;  // What the stand-in's ECONNRESET stands for.
  bool timed_ = false;
  bool read_shut_ = false;
  bool write_shut_ = false;
};

Envelope Reversed(const Envelope& envelope) { return {envelope.to, envelope.from}; }

Result<> DeliverInside(Stack& stack, const Envelope& envelope, std::string_view payload) {
  while (true) {
    std::vector<Binding*> owners = stack.udp_ports().Find(envelope.to);
    std::erase_if(owners, [&](const Binding* owner) {
      return owner->remote && !Same(*owner->remote, envelope.from);
    });
    if (owners.empty()) return Errno{ECONNREFUSED};
    const auto connected =
        std::ranges::find_if(owners, [](auto* owner) { return !!owner->remote; });
    const Binding& chosen = connected != owners.end()
                                ? **connected
                                : Spread(owners, envelope.to.address, envelope.from.port);
    if (!static_cast<UdpSocket&>(chosen.socket()).Deliver(envelope, payload).Is(ECONNREFUSED)) {
      return Ok{};
    }
    chosen.socket().MarkClosed();
  }
}

Result<> UdpSocket::Deliver(const Envelope& envelope, std::string_view payload) {
  const std::string name = stand_in::NameFor(inode());
  if (tether_) {
    if (Same(*binding_.remote, envelope.from)) TRY(stand_in::Send(tether_->fd(), payload, name));
    return Ok{};
  }
  const OwnedFd courier = TRY(stand_in::Make(SOCK_DGRAM));
  TRY(stand_in::Bind(courier.get(), envelope.Name()));
  TRY(stand_in::Send(courier.get(), payload, name));
  return Ok{};
}

Result<> UdpSocket::Connect(const Loan& loan, std::string_view address, bool /*blocking*/) {
  if (address.size() < sizeof(sa_family_t)) return Errno{EINVAL};
  ReadTether(kDatagramsInTether);  // What was written so far is for the old peer.
  if (FamilyOf(address) == AF_UNSPEC) return Disconnect(loan.fd);
  const Endpoint destination = TRY(binding_.ParseDestination(address));
  const auto source = TRY(binding_.SourceFor(destination.address));
  origin_ = loan.caller.GetOrigin();
  // The gate hears of it with the first datagram: many connect only to learn their own address.
  if (!stack().IsLocal(destination.address)) {
    TRY(stack().gate().CheckReachable(origin_, {SOCK_DGRAM, destination}));
  }
  if (!binding_.EnsurePort().ok()) return Errno{EAGAIN};
  // What came by the tether bears no sender, and would pass for the new peer's.
  if (tether_ && !Same(*binding_.remote, destination)) DiscardReceived(loan.fd);
  if (!tether_) TRY(Tether(loan.fd));
  binding_.local.address = source;
  binding_.remote = destination;
  return Ok{};
}

Result<> UdpSocket::Tether(int fd) {
  OwnedFd end = TRY(stand_in::Make(SOCK_DGRAM));
  const std::string name = stand_in::NameFor(TRY(stand_in::InodeOf(end.get())));
  TRY(stand_in::Bind(end.get(), name));
  TRY(stand_in::Connect(end.get(), stand_in::NameFor(inode())));
  auto channel = TRY(stack().poller().Open(std::move(end), [this] { ReadTether(); }));
  // Writes wait in this buffer until the stack reads them. The kernel gives the most that it may.
  TRY(stand_in::SetOption(fd, SO_SNDBUF, Encode(INT_MAX)));
  TRY(stand_in::Connect(fd, name));
  tether_ = std::move(channel);
  return Ok{};
}

Result<> UdpSocket::Disconnect(int fd) {
  TRY(stand_in::Connect(fd, Encode<sa_family_t>(AF_UNSPEC)));
  tether_.reset();
  binding_.Relax();
  return Ok{};
}

Result<> UdpSocket::RouteWritten(const stand_in::Received& datagram) {
  TRY(CheckSize(*binding_.remote, datagram.size));
  return Route(TRY(Enclose(*binding_.remote, {})), datagram.bytes);
}

void UdpSocket::ReadTether(int most) {
  for (int turn = 0; tether_ && (turn < most || closed()); ++turn) {
    const int fd = tether_->fd();
    const auto datagram = stand_in::Receive(fd, kMaxPayload6, MSG_PEEK);
    if (!datagram.ok()) return;
    const Result<> routed = RouteWritten(*datagram);
    if (routed.ok()) {
      stand_in::Receive(fd, 0).IgnoreError();
      continue;
    }
    error_ = static_cast<int>(routed.error());
    RaiseError();
  }
}

// To disconnect with a datagram unread is the one way to raise an error on the peer.
void UdpSocket::RaiseError() {
  const int fd = tether_->fd();
  stand_in::Connect(fd, Encode<sa_family_t>(AF_UNSPEC)).IgnoreError();
  if (!stand_in::Connect(fd, stand_in::NameFor(inode())).ok()) {
    stand_in::Receive(fd, 0).IgnoreError();
  }
}

Result<int> UdpSocket::TakeError(int fd) {
  ReadTether();
  return TRY(stand_in::GetInt(fd, SO_ERROR)) != 0 ? error_ : 0;
}

Result<Envelope> UdpSocket::Enclose(const Endpoint& destination,
                                    const std::vector<Control>& controls) const {
  const bool v4 = destination.address.family == AF_INET;
  const int hops = v4 ? Option(SOL_IP, IP_TTL) : Option(SOL_IPV6, IPV6_UNICAST_HOPS);
  Envelope envelope{{TRY(binding_.SourceFor(destination.address)), binding_.local.port},
                    destination,
                    hops > 0 ? hops : kDefaultHops,
                    v4 ? Option(SOL_IP, IP_TOS) : Option(SOL_IPV6, IPV6_TCLASS)};
  for (const auto& [level, type, data] : controls) {
    const auto is = [&, key = std::pair(level, type)](int of_v4, int of_v6) {
      return key == std::pair<int, int>(SOL_IP, of_v4) ||
             key == std::pair<int, int>(SOL_IPV6, of_v6);
    };
    if (level == SOL_UDP && type == UDP_SEGMENT) return Errno{EINVAL};
    if (is(IP_TTL, IPV6_HOPLIMIT)) envelope.hops = Decode<uint8_t>(data);
    if (is(IP_TOS, IPV6_TCLASS)) envelope.traffic_class = Decode<uint8_t>(data);
    if (!is(IP_PKTINFO, IPV6_PKTINFO)) continue;
    const auto source = AddressOf(level == SOL_IP ? Encode(Decode<in_pktinfo>(data).ipi_spec_dst)
                                                  : Encode(Decode<in6_addr>(data)));
    if (source.IsUnspecified()) continue;
    if (source.family != destination.address.family || !stack().IsLocal(source)) {
      return Errno{EINVAL};
    }
    envelope.from.address = source;
  }
  return envelope;
}

Result<size_t> UdpSocket::Send(const Loan& loan, const Datagram& datagram) {
  if (const int error = tether_ ? TRY(TakeError(loan.fd)) : 0; error != 0) return Errno{error};
  if (datagram.address.empty() && !binding_.remote) return Errno{EDESTADDRREQ};
  const Endpoint destination = datagram.address.empty()
                                   ? *binding_.remote
                                   : TRY(binding_.ParseDestination(datagram.address));
  if (destination.port == 0 && !is_echo()) return Errno{EINVAL};
  TRY(CheckSize(destination, datagram.bytes.size()));
  if (write_shut_) return Errno{EPIPE};
  if (!binding_.EnsurePort().ok()) return Errno{EAGAIN};
  const Envelope envelope = TRY(Enclose(destination, datagram.controls));
  if (stack().policed() || Same(destination, kResolver) || !stack().IsLocal(destination.address)) {
    origin_ = loan.caller.GetOrigin();
  }
  if (tether_ && Same(destination, *binding_.remote)) {  // Where a refusal leaves an error behind.
    TRY(stand_in::Send(loan.fd, datagram.bytes));
    ReadTether();
  } else if (const Result<> routed = Route(envelope, datagram.bytes); !routed.Is(ECONNREFUSED)) {
    TRY(routed);
  }
  return datagram.bytes.size();
}

Result<> UdpSocket::Route(const Envelope& envelope, std::string_view payload) {
  if (raw_) TRY(raw_->NoteSent(family(), payload));
  if (is_echo()) return SendByOutlet(envelope, payload);
  if (!stack().IsNameServer(envelope.to)) {
    if (!stack().IsLocal(envelope.to.address)) return SendOutside(envelope, payload);
    const Result<> delivered = DeliverInside(stack(), envelope, payload);
    if (delivered.ok() || stack().outside() == nullptr) return delivered;
    return SendOutside(envelope, payload);  // Another in the namespace may have that port.
  }
  stack().resolver().Answer(origin_, payload,
                            [weak = weak_from_this(), envelope](const std::string& answer) {
                              const auto socket = std::static_pointer_cast<UdpSocket>(weak.lock());
                              if (socket) socket->Deliver(Reversed(envelope), answer).IgnoreError();
                            });
  return Ok{};
}

Result<> UdpSocket::SendByOutlet(const Envelope& envelope, std::string_view payload) {
  TRY(binding_.HoldOutside(origin_));
  wire::DatagramHead head{.peer = SeenAs(AF_INET6, envelope.to.address).bytes,
                          .peer_port = envelope.to.port};
  // The kernel knows the routes better, so it is told only of the guest's own choice.
  if (envelope.from.address != TRY(binding_.SourceFor(envelope.to.address))) {
    head.local = SeenAs(AF_INET6, envelope.from.address).bytes;
  }
  // Dropped if there is no room.
  stand_in::Send(binding_.outlet()->fd(), Encode(head).append(payload)).IgnoreError();
  return Ok{};
}

void UdpSocket::ReadOutlet() {
  for (int turn = 0; turn < kDatagramsPerTurn && binding_.outlet() != nullptr; ++turn) {
    const auto message =
        stand_in::Receive(binding_.outlet()->fd(), sizeof(wire::DatagramHead) + kMaxPayload6);
    if (message.Is(EAGAIN)) return;
    if (!message.ok() || message->size < sizeof(wire::DatagramHead)) return binding_.LetGo();
    const auto head = Decode<wire::DatagramHead>(message->bytes);
    const Envelope envelope{{AddressOf(Encode(head.peer)), head.peer_port},
                            {AddressOf(Encode(head.local)), binding_.local.port},
                            head.hops};
    const std::string_view payload = std::string_view{message->bytes}.substr(sizeof head);
    if (head.error != 0) {
      OnReturned(envelope.from, head.error);
    } else if (raw_) {
      const std::string shown =
          raw_->Present(envelope.from.address, envelope.to.address, head.hops, payload);
      if (!shown.empty()) Deliver(envelope, shown).IgnoreError();
    } else if (is_echo() || !DeliverInside(stack(), envelope, payload).ok()) {
      // It may be connected from another address than the kernel chose.
      Deliver(envelope, payload).IgnoreError();
    }
  }
}

// Only a connected socket hears of it, and of a passing fault only if it has asked to.
void UdpSocket::OnReturned(const Endpoint& peer, int error) {
  const bool passing = error == EHOSTUNREACH || error == ENETUNREACH;
  const bool asked = Option(SOL_IP, IP_RECVERR) != 0 || Option(SOL_IPV6, IPV6_RECVERR) != 0;
  if (!tether_ || !Same(peer, *binding_.remote) || (passing && !asked)) return;
  ReadTether();
  error_ = error == EACCES && stack().IsLocal(peer.address) ? ECONNREFUSED : error;
  // The tether needs a datagram to leave unread, and can send itself one while it has no peer.
  const int fd = tether_->fd();
  const Result<std::string> name = stand_in::Name(fd);
  if (!name.ok() || !stand_in::Connect(fd, Encode<sa_family_t>(AF_UNSPEC)).ok()) return;
  const bool planted = stand_in::Send(fd, "", *name).ok();
  const bool joined = stand_in::Connect(fd, stand_in::NameFor(inode())).ok();
  if (planted && joined) return RaiseError();
  if (planted) stand_in::Receive(fd, 0).IgnoreError();
}

Result<> UdpSocket::SendOutside(const Envelope& envelope, std::string_view payload) {
  const bool by_flow = stack().outside() == nullptr || stack().StandsForName(envelope.to.address) ||
                       (stack().policed() && binding_.outlet() == nullptr);
  if (!by_flow) return SendByOutlet(envelope, payload);
  const auto found = std::ranges::find_if(
      flows_, [&](const auto& flow) { return Same(flow->inward.from, envelope.to); });
  std::shared_ptr<Flow> flow;
  if (found != flows_.end()) {
    flow = *found;
    flows_.erase(found);
    if (flow->refusal) return *flow->refusal;  // Told once. The next datagram asks again.
  }
  if (!flow || !flow->channel) flow = TRY(OpenFlow(envelope));
  if (flows_.size() >= kMaxFlows) flows_.pop_back();
  flows_.push_front(flow);
  stand_in::Send(flow->channel->fd(), payload).IgnoreError();  // Dropped if there is no room.
  return Ok{};
}

Result<std::shared_ptr<Flow>> UdpSocket::OpenFlow(const Envelope& envelope) {
  SocketPair pair = TRY(MakeMessagePair());
  auto flow = std::make_shared<Flow>(stack().gate(), Reversed(envelope));
  flow->channel = TRY(
      stack().poller().Open(std::move(pair.ours), [this, raw = flow.get()] { ReadFlow(*raw); }));
  const auto done = [&gate = stack().gate(),
                     weak = std::weak_ptr(flow)](Result<Dialled> connection) {
    const std::shared_ptr<Flow> asked = weak.lock();
    if (asked && connection.ok()) asked->connection = connection->id;
    if (asked && !connection.ok()) asked->refusal = connection.error();
    if (!asked && connection.ok()) gate.Close(connection->id);
  };
  const Destination far{
      .type = SOCK_DGRAM, .endpoint = envelope.to, .own = stack().IsLocal(envelope.to.address)};
  TRY(stack().gate().Connect(origin_, far, std::move(pair.theirs), done));
  return flow;
}

void UdpSocket::ReadFlow(Flow& flow) {
  for (int turn = 0; turn < kDatagramsPerTurn; ++turn) {
    const auto datagram = stand_in::Receive(flow.channel->fd(), kMaxPayload6);
    if (datagram.Is(EAGAIN)) return;
    if (!datagram.ok() || (datagram->size == 0 && stand_in::HasEnded(flow.channel->fd()))) {
      return flow.channel.reset();
    }
    Deliver(flow.inward, datagram->bytes).IgnoreError();
  }
}

Result<Datagram> UdpSocket::Receive(const Loan& loan, size_t limit, bool peek) {
  stack().poller().Service();  // What was just written to a tether has arrived, on Linux.
  // The kernel puts the time first, so this leaves no room for a descriptor.
  auto received = stand_in::Receive(loan.fd, std::min(limit, kMaxPayload6), peek ? MSG_PEEK : 0,
                                    timed_ ? CMSG_SPACE(sizeof(timeval)) : 0);
  if (received.Is(ECONNRESET)) return Errno{error_};
  if (received.Is(EAGAIN) && read_shut_) return Datagram{};
  if (!received.ok()) return received.error();

  const Envelope envelope = tether_ && stand_in::InodeIn(received->sender)
                                ? Envelope{*binding_.remote, binding_.local}
                                : Envelope::Parse(received->sender);
  Datagram datagram{std::move(received->bytes),
                    SocketAddress(family(), envelope.from),
                    Ancillary(envelope),
                    {},
                    received->size};
  if (received->control.size() > sizeof(cmsghdr)) {
    datagram.controls.insert(datagram.controls.begin(),
                             {SOL_SOCKET, Decode<cmsghdr>(received->control).cmsg_type,
                              received->control.substr(sizeof(cmsghdr))});
  }
  return datagram;
}

std::vector<Control> UdpSocket::Ancillary(const Envelope& envelope) const {
  std::vector<Control> controls;
  const auto add = [&](int level, int option, int type, std::string data) {
    if (Option(level, option) != 0) controls.push_back({level, type, std::move(data)});
  };
  const auto& to = envelope.to.address;
  const info::Interface* owner = stack().network().Owner(to);
  const int index = owner != nullptr ? owner->index : info::kUplinkIndex;
  add(SOL_IPV6, IPV6_RECVPKTINFO, IPV6_PKTINFO, RawBytes(SeenAs(AF_INET6, to)) + Encode(index));
  if (to.family == AF_INET6) {
    add(SOL_IPV6, IPV6_RECVHOPLIMIT, IPV6_HOPLIMIT, Encode(envelope.hops));
    if (raw_ && raw_->wants_old_hops()) {
      controls.push_back({SOL_IPV6, IPV6_2292HOPLIMIT, Encode(envelope.hops)});
    }
    add(SOL_IPV6, IPV6_RECVTCLASS, IPV6_TCLASS, Encode(envelope.traffic_class));
    return controls;
  }
  add(SOL_IP, IP_PKTINFO, IP_PKTINFO, Encode(index) + RawBytes(to) + RawBytes(to));
  add(SOL_IP, IP_RECVTTL, IP_TTL, Encode(envelope.hops));
  add(SOL_IP, IP_RECVTOS, IP_TOS, Encode<uint8_t>(envelope.traffic_class));
  add(SOL_IP, IP_RECVORIGDSTADDR, IP_ORIGDSTADDR, SocketAddress(AF_INET, envelope.to));
  return controls;
}

Result<> UdpSocket::SetOption(const Loan& loan, int level, int name, std::string_view value) {
  if (family() == AF_INET6 && level == SOL_IPV6 && name == IPV6_V6ONLY && binding_.bound()) {
    return Errno{EINVAL};
  }
  if ((level == SOL_IP && name == IP_ADD_MEMBERSHIP) ||
      (level == SOL_IPV6 && name == IPV6_JOIN_GROUP)) {
    return Errno{ENODEV};  // No interface carries multicast.
  }
  if (is_echo() && level == SOL_IP && name == IP_RETOPTS) return Ok{};  // There are never any.
  if (raw_ && raw_->SetOption(family(), level, name, value).ok()) return Ok{};
  TRY(Socket::SetOption(loan, level, name, value));
  if (level == SOL_SOCKET && (name == SO_TIMESTAMP || name == SO_TIMESTAMPNS)) {
    timed_ = Decode<int>(value) != 0;  // Clearing either clears both.
  }
  return Ok{};
}

}  // namespace

Result<NewSocket> MakeUdpSocket(Stack& stack, Socket::Kind kind, int flags, uid_t owner) {
  OwnedFd fd = TRY(stand_in::Make(SOCK_DGRAM | flags));
  auto socket = std::make_shared<UdpSocket>(stack, kind, TRY(stand_in::InodeOf(fd.get())), owner);
  TRY(socket->NameStandIn(fd.get()));
  return NewSocket{std::move(socket), std::move(fd)};
}

}  // namespace picket::netstack
