#include "netstack/gate/ports.h"

#include "base/event_loop.h"
#include "base/message.h"
#include "wire/gate_launch.h"

namespace picket::gate {
namespace {

using wire::AuditEvent;
using wire::PortRequest;

constexpr uint16_t kNameServerPort = 53;
constexpr int kAcceptsPerTurn = 16;
constexpr int kLastInboundSteps = 256;  // Enough to empty a socket's buffer.
constexpr int kInboundBuffer = 1024 * 1024;

Result<> CheckUnderPolicy(const PortRequest::Bind& wanted) {
  if (wanted.echo()) return Errno{EACCES};
  // The guest could answer the gate's own look-ups, and so choose what an allowed name means.
  if (wanted.local().port() == kNameServerPort) return Errno{EACCES};
  return Ok{};
}

Result<OwnedFd> MakeSocket(const PortRequest::Bind& wanted, int family) {
  const int type = wanted.udp() ? SOCK_DGRAM : SOCK_STREAM;
  const int protocol = wanted.echo() ? EchoProtocol(family) : 0;
  OwnedFd made = TRY(Own(socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol)));
  const int fd = made.get();
  // The gate's side of a connection outlasts the guest's, and must not hold up a restart.
  TRY(SetFlag(fd, SOL_SOCKET, SO_REUSEADDR, wanted.reuse_address() || !wanted.udp()));
  TRY(SetFlag(fd, SOL_SOCKET, SO_REUSEPORT, wanted.reuse_port()));
  TRY(SetFlag(fd, SOL_IP, IP_FREEBIND, wanted.free_bind()));
  if (family == AF_INET6) TRY(SetFlag(fd, SOL_IPV6, IPV6_V6ONLY, wanted.v6_only()));
  if (wanted.udp()) TRY(PrepareDatagramSocket(fd, family));
  return made;
}

AuditEvent InboundEvent(const PortRequest::Bind& wanted, uint16_t number) {
  AuditEvent event;
  event.set_type(AuditEvent::CONNECT);
  event.set_protocol(wanted.udp() ? AuditEvent::UDP : AuditEvent::TCP);
  event.set_program(wanted.program().substr(0, wire::kMaxProgram));
  event.set_pid(wanted.pid());
  event.set_inbound(true);
  event.set_port(number);
  SetDecision({true, Cat("listen ", number), "the container listens on the port"}, event);
  return event;
}

}  // namespace

void Ports::Start(OwnedFd requests) {
  if (requests_.valid()) Die("the sentry sent the gate a malformed request");
  RequireDataSocket(requests.get(), true);
  requests_ = std::move(requests);
  WatchRequests();
}

void Ports::WatchRequests() {
  if (!poller_.Set(requests_.get(), {Source::kPortRequests}, EPOLLIN).ok()) {
    Die("the gate cannot listen to the sentry");
  }
}

void Ports::OnEvent(Token token) {
  if (token.source == Source::kPortRequests) return ReadRequest();
  const auto found = ports_.find(token.id);
  if (found == ports_.end()) return;
  Port& port = found->second;
  if (token.source == Source::kPortGuest) {
    if (port.datagrams->SendOut() == DatagramPort::Progress::kEnded) ports_.erase(found);
    return;
  }
  if (port.datagrams) return port.datagrams->TakeIn();
  for (int i = 0; i < kAcceptsPerTurn; ++i) {
    Result<Caller> caller = AcceptCaller(poller_, port.listener.get());
    if (!caller.ok()) return;
    connections_.Admit(std::move(*caller), port.inbound, token.id);
  }
}

void Ports::Admit(uint64_t id, Caller caller) {
  const auto found = ports_.find(id);
  if (found == ports_.end()) return caller.stream->ResetOnClose();
  connections_.Admit(std::move(caller), found->second.inbound, id);
}

void Ports::ReadRequest() {
  Result<Message> message = ReceiveMessage(requests_.get(), wire::kMaxGateMessage, MSG_DONTWAIT);
  if (message.Is(EAGAIN)) return;
  if (message.Is(EPIPE)) return poller_.Remove(requests_.get());
  PortRequest request;
  if (!message.ok() || !request.ParseFromString(message->bytes)) {
    Die("the sentry sent the gate a malformed request");
  }
  Serve(std::move(request), std::move(message->fd));
}

void Ports::Serve(PortRequest request, OwnedFd fd) {
  switch (request.kind_case()) {
    case PortRequest::kBind: {
      Binding binding{std::move(request), std::move(fd)};
      const Result<> bound = StartBind(binding);
      if (!bound.Is(EINPROGRESS)) return FinishBind(std::move(binding), bound);
      with_monitor_ = std::move(binding);
      return poller_.Remove(requests_.get());
    }
    case PortRequest::kListen:
      return Reply(request.id(), Listen(request.listen()));
    case PortRequest::kRelease:
      for (const uint64_t id : request.release().ports()) Release(id);
      return Reply(request.id(), Ok{});
    case PortRequest::kDescribe: {
      Result<wire::NetworkDescription> network = view_.Describe(poller_, Source::kNamespace);
      if (!network.ok()) return Reply(request.id(), network.error());
      wire::PortReply reply;
      *reply.mutable_network() = std::move(*network);
      return Reply(request.id(), Ok{}, std::move(reply));
    }
    case PortRequest::KIND_NOT_SET:
      Die("the sentry sent the gate a malformed request");
  }
}

Result<> Ports::StartBind(Binding& binding) {
  const PortRequest::Bind& wanted = binding.request.bind();
  // An id must fit in a Token, and name one port in all the events that have been fetched.
  if (wanted.port() <= last_id_ || wanted.port() > Token::kMostId) {
    Die("the sentry sent the gate a malformed request");
  }
  last_id_ = wanted.port();
  if (wanted.udp()) RequireDataSocket(binding.guest.get(), true);
  if (wanted.echo() && !wanted.udp()) return Errno{EINVAL};
  if (!commons_.router.open()) {
    TRY(CheckUnderPolicy(wanted));
    // From an address that is not its own, it could pass for a peer that may be answered.
    binding.request.mutable_bind()->clear_free_bind();
  }
  if (ports_.size() >= limit_) return Errno{ENOBUFS};

  const Endpoint local = ReadEndpoint(wanted.local());
  int family = local.address.is_v4() ? AF_INET : AF_INET6;
  Result<OwnedFd> made = MakeSocket(wanted, family);
  // The guest could make its IPv6 socket, though this kernel has none.
  if (made.Is(EAFNOSUPPORT) && local.address == policy::IpAddress() && !wanted.v6_only()) {
    family = AF_INET;
    made = MakeSocket(wanted, family);
  }
  // The namespace lets the gate's group ping nobody, but the `packet` uplink needs no leave.
  if (made.Is(EACCES) && wanted.echo() && uplink_.packets() != nullptr) return Ok{};
  binding.socket = TRY(std::move(made));

  SocketAddress address = AddressFor(family, local);
  if (family == AF_INET6) address.v6.sin6_scope_id = wanted.interface();
  const Result<> bound = Succeeded(bind(binding.socket.get(), &address.any, sizeof address));
  if (!bound.Is(EACCES) || !wanted.privileged()) return bound;
  wire::GateReport report;
  report.set_bind(Encode(address));
  TellMonitor(report, binding.socket.get());
  return Errno{EINPROGRESS};
}

void Ports::OnBound(int error) {
  std::optional<Binding> binding = std::exchange(with_monitor_, std::nullopt);
  if (!binding) return;
  FinishBind(*std::move(binding), error == 0 ? Result<>(Ok{}) : Errno{error});
  WatchRequests();
}

void Ports::FinishBind(Binding binding, const Result<>& bound) {
  const uint64_t request = binding.request.id();
  const Result<uint16_t> number = bound.ok() ? Add(std::move(binding)) : bound.error();
  if (!number.ok()) return Reply(request, number.error());
  wire::PortReply reply;
  reply.set_number(*number);
  Reply(request, Ok{}, std::move(reply));
}

Result<uint16_t> Ports::Add(Binding binding) {
  const PortRequest::Bind& wanted = binding.request.bind();
  const uint64_t id = wanted.port();
  const bool in_kernel = binding.socket.valid();
  const Endpoint local =
      in_kernel ? TRY(LocalEndpoint(binding.socket.get())) : ReadEndpoint(wanted.local());
  uint16_t number = local.port;
  Port port{InboundEvent(wanted, number), {local, wanted.v6_only()}};
  if (wanted.udp()) {
    int family = local.address.is_v4() ? AF_INET : AF_INET6;
    PolledSocket host;
    if (in_kernel) {
      family = TRY(SocketOption(binding.socket.get(), SO_DOMAIN));
      host = TRY(
          PolledSocket::Add(poller_, std::move(binding.socket), {Source::kPortHost, id}, EPOLLIN));
    }
    setsockopt(binding.guest.get(), SOL_SOCKET, SO_SNDBUF, &kInboundBuffer, sizeof kInboundBuffer);
    PolledSocket guest = TRY(
        PolledSocket::Add(poller_, std::move(binding.guest), {Source::kPortGuest, id}, EPOLLIN));
    port.datagrams = std::make_unique<DatagramPort>(std::move(host), family, std::move(guest),
                                                    port.inbound, commons_);
    if (uplink_.packets() != nullptr && !IsLoopback(local.address)) {
      number = TRY(port.datagrams->Extend(*uplink_.packets(), port.address, wanted.echo()));
    }
  } else {
    port.bound = std::move(binding.socket);
  }
  ports_.emplace(id, std::move(port));
  return number;
}

Result<> Ports::Listen(const PortRequest::Listen& request) {
  const uint64_t id = request.port();
  const auto found = ports_.find(id);
  if (found == ports_.end() || !found->second.idle()) return Errno{EINVAL};
  Port& port = found->second;
  TRY(SetFlag(port.bound.get(), SOL_SOCKET, SO_REUSEPORT, request.reuse_port()));
  PacketUplink* packets = uplink_.packets();
  if (packets == nullptr || IsLoopback(port.address.local.address)) return ListenInKernel(id, port);
  // Without that option, nobody else can bind the port meanwhile.
  TRY(packets->shared() ? ListenInKernel(id, port)
                        : SetFlag(port.bound.get(), SOL_SOCKET, SO_REUSEADDR, false));
  port.address.tag = id;
  port.on_interface = TRY(packets->Listen(port.address));
  return Ok{};
}

Result<> Ports::ListenInKernel(uint64_t id, Port& port) {
  TRY(SetFlag(port.bound.get(), SOL_SOCKET, SO_REUSEADDR, true));
  TRY(Succeeded(listen(port.bound.get(), SOMAXCONN)));
  port.listener =
      TRY(PolledSocket::Add(poller_, std::move(port.bound), {Source::kPortHost, id}, EPOLLIN));
  return Ok{};
}

void Ports::ListenInKernel() {
  for (auto& [id, port] : ports_) {
    // If another has got there first, the loopback is its own.
    if (port.on_interface && port.bound.valid()) ListenInKernel(id, port).IgnoreError();
  }
}

void Ports::Release(uint64_t id) {
  const auto port = ports_.extract(id);
  if (!port || !port.mapped().datagrams) return;
  // Datagrams that were sent just before it are still to go out.
  DatagramPort& datagrams = *port.mapped().datagrams;
  for (int i = 0; i < kLastInboundSteps; ++i) {
    if (datagrams.SendOut() != DatagramPort::Progress::kMoreToSend) return;
  }
}

OwnedFd Ports::TakeForDial(uint64_t id) {
  const auto found = ports_.find(id);
  if (found == ports_.end() || !found->second.idle()) return {};
  return std::move(ports_.extract(found).mapped().bound);
}

void Ports::CloseAll() {
  if (requests_.valid()) poller_.Remove(requests_.get());
  with_monitor_.reset();
  while (!ports_.empty()) Release(ports_.begin()->first);
}

void Ports::Tick() {
  if (!has_peers()) return;
  const absl::Time since = MonotonicNow() - kIdleFlowTime;
  for (auto& [id, port] : ports_) {
    if (port.datagrams) port.datagrams->Forget(since);
  }
}

// A sentry that waits has room for it.
void Ports::Reply(uint64_t request, const Result<>& outcome, wire::PortReply reply) {
  reply.set_id(request);
  if (!outcome.ok()) reply.set_error(static_cast<int>(outcome.error()));
  Send(requests_.get(), reply.SerializeAsString()).IgnoreError();
}

}  // namespace picket::gate
