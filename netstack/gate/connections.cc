#include "netstack/gate/connections.h"

#include <cstring>

#include "base/event_loop.h"
#include "netstack/gate/inspector.h"
#include "netstack/gate/interceptor.h"

namespace picket::gate {
namespace {

using wire::AuditEvent;

constexpr absl::Duration kAttachTime = absl::Minutes(1);
// For a peer that takes no more of what a guest wrote before it closed.
constexpr absl::Duration kLingerTime = absl::Minutes(2);
// The sentry tries a busy Unix server again at once, and each of its tries is audited.
constexpr absl::Duration kRedialTime = absl::Seconds(1);
constexpr int kLastSteps = 32;  // Enough to empty a socket's buffer.
constexpr size_t kMaxAskedOfMonitor = 16;

void WriteEndpoint(const Endpoint& endpoint, wire::GateEndpoint& out) {
  out.set_address(endpoint.address.ToBytes());
  out.set_port(endpoint.port);
}

void WriteLocal(Stream& stream, wire::GateEndpoint& out) {
  if (const Result<Endpoint> local = stream.Local(); local.ok()) WriteEndpoint(*local, out);
}

}  // namespace

Connections::Connection* Connections::Find(uint64_t id) {
  const auto found = connections_.find(id);
  return found == connections_.end() ? nullptr : &found->second;
}

Connections::Connection* Connections::Add(AuditEvent event) {
  const bool full = connections_.size() >= limit_;
  if (event.allowed() && full) {
    event.set_error(Cat("the sandbox has its limit of ", limit_, " connections open"));
  }
  Audit(event);
  if (!event.allowed() || full) return nullptr;
  Connection& connection = connections_[++last_id_];
  connection.id = last_id_;
  connection.event = std::move(event);
  return &connection;
}

void Connections::Open(Opening opening) {
  if (opening.guest.valid()) {
    RequireDataSocket(opening.guest.get(), opening.event.protocol() == AuditEvent::UDP);
  }
  if (interceptor_ != nullptr) interceptor_->RefuseDatagrams(opening.route, opening.event);
  Connection* connection = Add(opening.event);
  if (connection == nullptr) {
    return Reply(opening.request, opening.event.allowed() ? ENOBUFS : EACCES);
  }
  connection->request = opening.request;
  connection->route = std::move(opening.route);
  connection->guest = std::move(opening.guest);
  connection->client = std::move(opening.client);
  Start(*connection);
}

void Connections::Start(Connection& connection) {
  const Route& route = connection.route;
  if (connection.event.protocol() == AuditEvent::UNIX) {
    connection.redial_until = MonotonicNow() + kRedialTime;
    awaiting_monitor_.insert(connection.id);
    AskForUnixSockets();
  } else if (connection.event.protocol() == AuditEvent::UDP) {
    Connected(connection, OpenFlow(connection));
  } else if (route.proxy == nullptr) {
    Dial(connection, route.addresses);
  } else if (route.proxy->name.empty()) {
    Dial(connection, {route.proxy->address});
  } else {
    awaiting_proxy_.insert(connection.id);
    resolver_.Start(route.proxy->name);
  }
}

// A flow has no way to try one address after another, but one without a route fails.
Result<std::unique_ptr<Stream>> Connections::OpenFlow(Connection& connection) {
  const Route& route = connection.route;
  Result<std::unique_ptr<Stream>> flow = Errno{EHOSTUNREACH};
  for (const policy::IpAddress& address : route.addresses) {
    if (route.by_name) connection.event.set_address(address.ToString());
    flow = uplink_.Connect({address, route.port}, SOCK_DGRAM, {Source::kHost, connection.id});
    if (flow.ok()) break;
  }
  return flow;
}

void Connections::Admit(Caller caller, AuditEvent event, uint64_t port) {
  event.set_host(caller.peer.address.ToString());
  // A container's listeners are too many to pause while the sentry is behind.
  Connection* connection = port != 0 && sentry_.congested() ? nullptr : Add(std::move(event));
  if (connection == nullptr) return caller.stream->ResetOnClose();

  wire::GateReply reply;
  wire::GateReply::Incoming& incoming = *reply.mutable_incoming();
  incoming.set_connection(connection->id);
  incoming.set_guest_port(connection->event.port());
  incoming.set_port(port);
  WriteEndpoint(caller.peer, *incoming.mutable_peer());
  if (port != 0) WriteLocal(*caller.stream, *incoming.mutable_local());
  sentry_.Send(reply);
  Adopt(*connection, std::move(caller.stream));
}

void Connections::OnAnswer(const Answer& answer) {
  for (const uint64_t id : std::set(awaiting_proxy_)) {
    Connection& connection = connections_.at(id);
    if (connection.route.proxy->name != answer.name) continue;
    awaiting_proxy_.erase(id);
    if (answer.addresses.empty()) {
      connection.event.set_error(Cat("cannot resolve the proxy ", answer.name));
    }
    Dial(connection, answer.addresses);
  }
}

void Connections::Dial(Connection& connection, std::vector<policy::IpAddress> addresses) {
  const Route& route = connection.route;
  const Proxy* proxy = route.proxy;
  connection.dialer.emplace(uplink_, Token{Source::kHost, connection.id}, std::move(addresses),
                            proxy != nullptr ? proxy->port : route.port,
                            proxy != nullptr ? ConnectRequest(*proxy, route.host, route.port) : "",
                            connection.client ? std::move(connection.client->bound) : OwnedFd());
  Step(connection);
}

void Connections::AskForUnixSockets() {
  for (; asked_of_monitor_ < kMaxAskedOfMonitor && !awaiting_monitor_.empty();
       ++asked_of_monitor_) {
    const uint64_t id = awaiting_monitor_.extract(awaiting_monitor_.begin()).value();
    wire::GateReport report;
    report.mutable_dial_unix()->set_id(id);
    const Connection& connection = connections_.at(id);
    report.mutable_dial_unix()->set_path(connection.event.host());
    if (connection.client) {
      report.mutable_dial_unix()->set_uid(connection.client->uid);
      report.mutable_dial_unix()->set_gid(connection.client->gid);
    }
    TellMonitor(report);
  }
}

void Connections::OnDialled(const wire::GateCommand::Dialled& dialled, OwnedFd socket) {
  --asked_of_monitor_;
  AskForUnixSockets();
  Connection* connection = Find(dialled.id());
  if (connection == nullptr) return;
  if (dialled.error() == EAGAIN && MonotonicNow() < connection->redial_until) {
    awaiting_room_.insert(connection->id);
    return;
  }
  if (dialled.error() != 0) return End(*connection, dialled.error());
  Adopt(*connection, std::make_unique<SocketStream>(poller_, std::move(socket)));
}

void Connections::Adopt(Connection& connection, std::unique_ptr<Stream> host) {
  const Result<> watched = host->Watch({Source::kHost, connection.id});
  if (!watched.ok()) return Connected(connection, watched.error());
  Connected(connection, std::move(host));
}

void Connections::Connected(Connection& connection, Result<std::unique_ptr<Stream>> host) {
  if (!host.ok()) return End(connection, static_cast<int>(host.error()));
  connection.host = std::move(*host);
  connection.deadline = MonotonicNow() + kAttachTime;
  if (const auto request = std::exchange(connection.request, std::nullopt)) {
    Reply(*request, 0, &connection);
  }
  Join(connection);
}

void Connections::Attach(uint64_t id, OwnedFd guest) {
  Connection* connection = Find(id);
  if (connection == nullptr || connection->relay || connection->traffic ||
      connection->guest.valid()) {
    return;
  }
  if (!guest.valid()) return End(*connection, ECONNREFUSED);
  RequireDataSocket(guest.get(), connection->event.protocol() == AuditEvent::UDP);
  connection->guest = std::move(guest);
  Join(*connection);
}

void Connections::Join(Connection& connection) {
  if (!connection.guest.valid() || !connection.host) return;
  auto guest = std::make_unique<SocketStream>(poller_, std::move(connection.guest));
  const Result<> watched = guest->Watch({Source::kGuest, connection.id});
  if (!watched.ok()) return End(connection, static_cast<int>(watched.error()));
  const Route& route = connection.route;
  if (connection.event.protocol() == AuditEvent::UDP) {
    connection.relay = RelayDatagrams(std::move(guest), *connection.host, route.by_name, buffers_);
  } else if (interceptor_ != nullptr && interceptor_->Takes(route)) {
    connection.relay =
        interceptor_->Intercept(std::move(guest), *connection.host, route, connection.event);
    if (!connection.relay) return End(connection, ENOBUFS);
    connection.deadline = absl::InfiniteFuture();
  } else {
    auto inspector =
        route.by_name ? std::make_unique<Inspector>(NamedPort{route.host, route.port}) : nullptr;
    connection.relay =
        RelayStream(std::move(guest), *connection.host, std::move(inspector), buffers_);
    connection.deadline = absl::InfiniteFuture();
  }
  busy_.insert(connection.id);
}

void Connections::OnEvent(Token token, uint32_t events) {
  Connection* connection = Find(token.id);
  if (connection == nullptr) return;
  if (connection->relay) connection->relay->NoteEvent(token.source, events);
  busy_.insert(token.id);
}

void Connections::Continue() {
  if (redialling() && MonotonicNow() >= next_redial_) {
    next_redial_ = MonotonicNow() + absl::Milliseconds(kRedialMilliseconds);
    awaiting_monitor_.merge(awaiting_room_);
    AskForUnixSockets();
  }
  for (const uint64_t id : std::exchange(busy_, {})) {
    if (Connection* connection = Find(id)) Step(*connection);
  }
}

void Connections::Step(Connection& connection) {
  if (connection.dialer) {
    Dialer& dialer = *connection.dialer;
    Result<std::unique_ptr<Stream>> host = dialer.Step(MonotonicNow());
    if (host.Is(EINPROGRESS)) return;
    if (dialer.address() != connection.route.host) connection.event.set_address(dialer.address());
    if (!dialer.complaint().empty()) connection.event.set_error(dialer.complaint());
    connection.dialer.reset();
    return Connected(connection, std::move(host));
  }
  if (connection.traffic) return Linger(connection);
  if (!connection.relay) return;
  if (connection.event.protocol() == AuditEvent::UDP) {
    connection.deadline = MonotonicNow() + kIdleFlowTime;
  }
  const Relay::Progress progress = connection.relay->Step();
  if (progress == Relay::Progress::kMoreToDo) busy_.insert(connection.id);
  if (progress != Relay::Progress::kEnded) return;
  StopRelay(connection);
  Linger(connection);
}

void Connections::StopRelay(Connection& connection) {
  connection.traffic = connection.relay->traffic();
  connection.relay.reset();
}

void Connections::Linger(Connection& connection) {
  Stream& host = *connection.host;
  if (host.owed() == 0) {
    return End(connection, host.failed() && host.Outcome().Is(ETIMEDOUT) ? ETIMEDOUT : 0);
  }
  // Nobody is left to read, so a peer that writes is reset, as a closed socket's would be.
  const Result<std::string_view> unread = host.Receive(buffers_.incoming, MSG_PEEK);
  if (unread.ok() && !unread->empty()) return End(connection);
  host.Shutdown(SHUT_WR);
  NoteProgress(connection);
}

bool Connections::NoteProgress(Connection& connection) {
  const size_t owed = connection.traffic ? connection.host->owed() : 0;
  if (std::exchange(connection.owed, owed) == owed) return false;
  connection.deadline = MonotonicNow() + kLingerTime;
  return true;
}

void Connections::Tick() {
  const absl::Time now = MonotonicNow();
  for (auto next = connections_.begin(); next != connections_.end();) {
    Connection& connection = (next++)->second;
    if (connection.dialer) busy_.insert(connection.id);
    if (now < connection.deadline || NoteProgress(connection)) continue;
    End(connection, connection.relay ? 0 : ETIMEDOUT);
  }
}

void Connections::Close(uint64_t id) {
  Connection* connection = Find(id);
  // Datagrams that were sent just before it are still to go out.
  for (int i = 0; i < kLastSteps && connection != nullptr && connection->relay; ++i) {
    Step(*connection);
    connection = Find(id);
  }
  if (connection != nullptr) End(*connection);
}

void Connections::EndAllButStreams() {
  for (auto next = connections_.begin(); next != connections_.end();) {
    const Connection& connection = (next++)->second;
    const bool relayed = connection.relay || connection.traffic;
    if (!relayed || connection.event.protocol() == AuditEvent::UDP) Close(connection.id);
  }
}

void Connections::CutAll(std::string_view error) {
  while (!connections_.empty()) {
    Connection& connection = connections_.begin()->second;
    connection.event.set_error(std::string(error));
    End(connection);
  }
}

void Connections::End(Connection& connection, int error) {
  AuditEvent& event = connection.event;
  event.set_closed(true);
  if (connection.relay) StopRelay(connection);
  if (connection.traffic) {
    const Traffic& traffic = *connection.traffic;
    event.set_bytes_sent(traffic.sent);
    event.set_bytes_received(traffic.received);
    if (!traffic.error.empty()) event.set_error(traffic.error);
    if (!traffic.refusal.empty()) {
      event.set_allowed(false);
      event.set_rule(std::string(kSameNameRule));
      event.set_reason(traffic.refusal);
    } else if (traffic.reset) {
      error = ECONNRESET;
    }
  }
  if (error != 0 && event.error().empty()) event.set_error(strerror(error));
  Audit(event);

  const uint64_t id = connection.id;
  if (connection.request) {
    Reply(*connection.request, error != 0 ? error : ECONNABORTED);
  } else if (event.protocol() == AuditEvent::UDP) {
    wire::GateReply reply;
    reply.set_flow_ended(id);
    sentry_.Send(reply);
  }
  if (connection.host && !(connection.traffic && connection.host->owed() == 0)) {
    connection.host->ResetOnClose();
  }
  awaiting_proxy_.erase(id);
  awaiting_monitor_.erase(id);
  awaiting_room_.erase(id);
  connections_.erase(id);
}

void Connections::Reply(uint64_t request, int error, const Connection* connection) {
  wire::GateReply reply;
  reply.set_id(request);
  reply.mutable_connected()->set_error(error);
  if (connection != nullptr) reply.mutable_connected()->set_connection(connection->id);
  if (connection != nullptr && connection->client &&
      connection->event.protocol() == AuditEvent::TCP) {
    WriteLocal(*connection->host, *reply.mutable_connected()->mutable_local());
  }
  sentry_.Send(reply);
}

}  // namespace picket::gate
