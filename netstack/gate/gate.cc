#include "netstack/gate/gate.h"

#include "base/event_loop.h"
#include "base/status.h"
#include "netstack/gate/packet_streams.h"
#include "wire/gate_launch.h"

namespace picket::gate {
namespace {

using wire::AuditEvent;
using wire::GateRequest;

constexpr size_t kMaxLookups = 1024;
constexpr int kRequestsPerTurn = 64;
constexpr int kTickMilliseconds = 250;
constexpr absl::Duration kFinPatience = absl::Seconds(2);

AuditEvent EventFor(const GateRequest& request, AuditEvent::Type type) {
  AuditEvent event;
  event.set_type(type);
  event.set_program(request.program().substr(0, wire::kMaxProgram));
  event.set_pid(request.pid());
  return event;
}

AuditEvent PublishedEvent(uint32_t guest_port) {
  AuditEvent event;
  event.set_type(AuditEvent::CONNECT);
  event.set_inbound(true);
  event.set_port(guest_port);
  SetDecision({true, Cat("publish ", guest_port), "the port is published"}, event);
  return event;
}

std::optional<policy::Decision> NeedsApproval(const Router& router, const GateRequest& request,
                                              const Route& route) {
  if (request.has_connect_unix() || !route.decision.allowed) return std::nullopt;
  return router.NeedsApproval(
      ReadEndpoint(request.has_connect_udp() ? request.connect_udp() : request.connect_tcp()));
}

int ListenerFd(size_t index) { return wire::kGateFirstListenerFd + static_cast<int>(index); }

}  // namespace

Gate::Gate(Poller& poller, Resolver& resolver, Router router, std::vector<uint32_t> published_ports,
           size_t max_connections)
    : poller_(poller),
      resolver_(resolver),
      router_(std::move(router)),
      published_ports_(std::move(published_ports)),
      uplink_(poller),
      connections_(poller, uplink_, resolver, sentry_, max_connections) {}

Result<> Gate::Run() {
  TRY(poller_.Set(wire::kGateControlFd, {Source::kMonitor}, EPOLLIN));
  while (!sentry_.closed()) {
    TRY(WatchForWork());
    TRY(Turn());
  }

  poller_.Remove(wire::kGateSentryFd);
  if (ports_) ports_->CloseAll();
  for (size_t i = 0; i < published_ports_.size(); ++i) poller_.Remove(ListenerFd(i));
  while (!lookups_.empty()) OnAnswer({.name = lookups_.begin()->first, .failed = true});
  connections_.EndAllButStreams();
  if (packets_) packets_->EndTurn();
  // The guest's sockets have closed, so a stream ends as soon as it has nothing left to send.
  const absl::Time deadline = MonotonicNow() + absl::Seconds(wire::kGateDrainSeconds);
  while (!connections_.empty() && !hurried_ && MonotonicNow() < deadline) TRY(Turn());
  connections_.CutAll(wire::kUnsentError);
  // A FIN may be lost, but a peer that has gone must not hold up the end.
  const absl::Time last_call = MonotonicNow() + kFinPatience;
  while (packets_ && packets_->stack().tcp().closing() && !hurried_ && MonotonicNow() < last_call) {
    TRY(Turn());
  }
  if (packets_) packets_->EndTurn();
  return Ok{};
}

Result<> Gate::WatchForWork() {
  const uint32_t input = sentry_.congested() ? 0U : EPOLLIN;
  const uint32_t events = input | (sentry_.has_unsent() ? EPOLLOUT : 0U);
  if (std::exchange(sentry_events_, events) == events) return Ok{};
  for (size_t i = 0; i < published_ports_.size(); ++i) {
    TRY(poller_.Set(ListenerFd(i), {Source::kListener, i}, input));
  }
  return poller_.Set(wire::kGateSentryFd, {Source::kSentry}, events);
}

int Gate::Patience() const {
  if (connections_.busy()) return 0;
  const bool idle =
      connections_.empty() && lookups_.empty() && held_.empty() && !(ports_ && ports_->has_peers());
  const int pause = connections_.redialling() ? kRedialMilliseconds : kTickMilliseconds;
  const int timer = packets_ ? packets_->Patience() : -1;
  if (idle && !sentry_.closed()) return timer;
  return timer < 0 ? pause : std::min(timer, pause);
}

Result<> Gate::Turn() {
  const std::span<const epoll_event> events = TRY(poller_.Wait(Patience()));
  if (packets_) packets_->BeginTurn();
  // What was changed before a request was made must apply to it.
  for (const bool changes : {true, false}) {
    for (const epoll_event& event : events) {
      const Token token = Token::Unpack(event.data.u64);
      const bool is_change = token.source == Source::kMonitor || token.source == Source::kInterface;
      if (is_change == changes) Dispatch(token, event.events);
    }
  }
  if (const absl::Time now = MonotonicNow(); now >= next_tick_) {
    next_tick_ = now + absl::Milliseconds(kTickMilliseconds);
    resolver_.Tick();
    connections_.Tick();
    if (ports_) ports_->Tick();
  }
  for (const Answer& answer : resolver_.TakeAnswers()) OnAnswer(answer);
  if (packets_) ServePackets();
  connections_.Continue();
  if (packets_) packets_->EndTurn();
  return Ok{};
}

void Gate::ServePackets() {
  if (ports_ && packets_->shared() && !std::exchange(listens_in_kernel_, true)) {
    ports_->ListenInKernel();
  }
  for (auto& [port, connection] : packets_->stack().tcp().TakeAccepted()) {
    const Endpoint peer = connection.view().tuple().peer;
    ports_->Admit(port, {PacketStreamOf(std::move(connection)), peer});
  }
  for (const Token token : packets_->TakeNews()) connections_.OnEvent(token, EPOLLIN | EPOLLOUT);
}

void Gate::Dispatch(Token token, uint32_t events) {
  switch (token.source) {
    case Source::kMonitor:
      return ServeMonitor();
    case Source::kSentry:
      return ServeSentry();
    case Source::kListener:
      if (Result<Caller> caller = AcceptCaller(poller_, ListenerFd(token.id)); caller.ok()) {
        connections_.Admit(std::move(*caller), PublishedEvent(published_ports_[token.id]), 0);
      }
      return;
    case Source::kResolver:
      return resolver_.OnEvent(token, events);
    case Source::kGuest:
    case Source::kHost:
      return connections_.OnEvent(token, events);
    case Source::kNamespace: {
      wire::GateReply reply;
      reply.set_network_changed(true);
      // A sentry that is so far behind has stopped reading.
      if (!sentry_.congested()) sentry_.Send(reply);
      return;
    }
    case Source::kPortRequests:
    case Source::kPortHost:
    case Source::kPortGuest:
      if (ports_) ports_->OnEvent(token);
      return;
    case Source::kFrames:
    case Source::kInterface:
    case Source::kDoorbell:
      return packets_->OnEvent(token.source);
  }
}

void Gate::ServeMonitor() {
  while (auto command = ReceiveCommand()) {
    const wire::GateCommand& message = command->message;
    if (message.hurry()) {
      hurried_ = true;
    } else if (message.has_answer()) {
      OnApproval(message.answer());
    } else if (message.has_uplink()) {
      TakeUplinkPart(message.uplink(), std::move(command->fd));
    } else if (message.has_bound() && ports_) {
      ports_->OnBound(message.bound());
    } else {
      connections_.OnDialled(message.dialled(), std::move(command->fd));
    }
  }
}

void Gate::TakeUplinkPart(const wire::GateCommand::Uplink& part, OwnedFd fd) {
  using Part = wire::GateCommand::Uplink;
  if (!interface_view_) Die("the gate did not expect an interface");
  if (part.part() != Part::FRAMES) {
    (part.part() == Part::DOORBELL ? uplink_parts_.doorbell : uplink_parts_.port_table) =
        std::move(fd);
    return;
  }
  uplink_parts_.interface = part.interface();
  uplink_parts_.frames = std::move(fd);
  auto started = PacketUplink::Start(poller_, *std::exchange(interface_view_, std::nullopt),
                                     std::move(uplink_parts_));
  if (!started.ok()) {
    Die(Cat(ErrnoStatus(started.error(), "the gate cannot use the interface").message()));
  }
  packets_ = std::move(*started);
  uplink_.Use(*packets_);
}

void Gate::ServeSentry() {
  sentry_.Flush();
  for (int i = 0; i < kRequestsPerTurn && !sentry_.congested(); ++i) {
    auto request = sentry_.Receive();
    if (!request) return;
    Serve(request->message, std::move(request->fd));
  }
}

void Gate::Serve(const GateRequest& request, OwnedFd fd) {
  switch (request.kind_case()) {
    case GateRequest::kResolve:
      return Resolve(request);
    case GateRequest::kConnectTcp:
    case GateRequest::kConnectUdp:
    case GateRequest::kConnectUnix:
      return Connect(request, std::move(fd));
    case GateRequest::kAttach:
      return connections_.Attach(request.attach().connection(), std::move(fd));
    case GateRequest::kClose:
      return connections_.Close(request.close());
    case GateRequest::kServePorts:
      if (ports_) return ports_->Start(std::move(fd));
      [[fallthrough]];
    case GateRequest::KIND_NOT_SET:
      Die("the sentry sent the gate a malformed request");
  }
}

void Gate::Connect(const GateRequest& request, OwnedFd guest, const wire::Answer* answer) {
  AuditEvent event = EventFor(request, AuditEvent::CONNECT);
  Route route;
  if (request.has_connect_unix()) {
    event.set_protocol(AuditEvent::UNIX);
    route = {router_.JudgeUnixSocket(request.connect_unix()), request.connect_unix()};
  } else if (request.has_connect_udp()) {
    event.set_protocol(AuditEvent::UDP);
    route = router_.RouteUdp(ReadEndpoint(request.connect_udp()));
  } else {
    route = router_.RouteTcp(ReadEndpoint(request.connect_tcp()));
  }
  event.set_host(route.host);
  event.set_port(route.port);
  event.set_address(route.refused_address);
  if (std::optional<policy::Decision> asks = NeedsApproval(router_, request, route)) {
    SetDecision(*asks, event);
    if (answer == nullptr && held_.Hold(event, request, guest)) return;
    route.decision.allowed = answer != nullptr && answer->approved();
    route.decision.rule = asks->rule;
    route.decision.reason =
        Cat(route.decision.allowed ? "" : "it needs approval, and ",
            answer != nullptr ? answer->reason() : "too many requests are waiting");
  }
  SetDecision(route.decision, event);
  std::optional<Client> client;
  if (ports_) {
    // A name's addresses may be of another family than the port's.
    client = {route.by_name ? OwnedFd() : ports_->TakeForDial(request.from_port()), request.uid(),
              request.gid()};
  }
  connections_.Open(
      {request.id(), std::move(event), std::move(route), std::move(guest), std::move(client)});
}

void Gate::OnApproval(const std::string& answer) {
  const HeldConnects::Group* group = held_.OnAnswer(answer);
  if (group == nullptr || !group->answer || sentry_.closed()) return;
  const std::string host = group->subject.host();
  const bool approved = group->answer->approved();
  if (approved && router_.NeedsAddresses(host)) return resolver_.Start(host);
  Release(host, approved);
}

void Gate::Release(const std::string& host, bool approved) {
  for (HeldConnects::Group& group : held_.Take(host, approved)) {
    const wire::Answer answer = group.answer.value_or(wire::Answer());
    for (auto& [request, guest] : group.connects) Connect(request, std::move(guest), &answer);
  }
}

void Gate::Resolve(const GateRequest& request) {
  Lookup lookup{request.id(), EventFor(request, AuditEvent::DNS)};
  const std::string name = policy::NormalName(request.resolve()).value_or(request.resolve());
  lookup.event.set_host(name);
  if (const std::optional<Resolution> resolution = router_.ResolveLocally(request.resolve())) {
    return Finish(std::move(lookup), *resolution);
  }
  if (lookups_.size() >= kMaxLookups) {
    return Finish(std::move(lookup), {.decision = router_.JudgeLookup(name),
                                      .error = "too many look-ups are under way"});
  }
  lookups_.emplace(name, std::move(lookup));
  resolver_.Start(name);
}

void Gate::OnAnswer(const Answer& answer) {
  // The proxy's name is resolved too, and must not get stand-ins by that.
  if (lookups_.contains(answer.name)) {
    const Resolution resolution = router_.Admit(answer);
    while (auto waiting = lookups_.extract(answer.name)) {
      Finish(std::move(waiting.mapped()), resolution);
    }
  }
  connections_.OnAnswer(answer);
  if (!held_.HasApproved(answer.name) || sentry_.closed()) return;
  router_.Learn(answer);
  Release(answer.name, true);
}

void Gate::Finish(Lookup lookup, const Resolution& resolution) {
  SetDecision(resolution.decision, lookup.event);
  lookup.event.set_address(resolution.refused_address);
  lookup.event.set_error(resolution.error);
  Audit(std::move(lookup.event));
  wire::GateReply reply;
  reply.set_id(lookup.request);
  *reply.mutable_resolved() = resolution.reply;
  sentry_.Send(reply);
}

}  // namespace picket::gate
