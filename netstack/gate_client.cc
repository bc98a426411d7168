#include "netstack/gate_client.h"

#include "wire/audit.pb.h"
#include "wire/gate.pb.h"
#include "wire/gate_launch.h"

namespace picket::netstack {
namespace {

constexpr size_t kMaxReply = 8192;
constexpr int kRepliesPerTurn = 64;
constexpr const char* kRule = "default deny";

void Fill(wire::GateEndpoint& out, const Endpoint& endpoint) {
  out.set_address(RawBytes(endpoint.address));
  out.set_port(endpoint.port);
}

Result<std::vector<Address>> AddressesIn(const wire::GateReply::Resolved& resolved) {
  using Resolved = wire::GateReply::Resolved;
  if (resolved.outcome() == Resolved::FAILED) return Errno{EIO};
  if (resolved.outcome() != Resolved::FOUND) return Errno{ENOENT};
  std::vector<Address> addresses;
  for (const std::string& bytes : {resolved.ipv4(), resolved.ipv6()}) {
    if (!bytes.empty()) addresses.push_back(AddressOf(bytes));
  }
  return addresses;
}

Endpoint EndpointIn(const wire::GateEndpoint& given) {
  return {AddressOf(given.address()), static_cast<uint16_t>(given.port())};
}

Result<Dialled> ConnectionIn(const wire::GateReply& reply, bool own) {
  if (!reply.has_connected()) return Errno{ENETDOWN};
  const wire::GateReply::Connected& connected = reply.connected();
  if (connected.error() == EACCES && own) return Errno{ECONNREFUSED};
  if (connected.error() != 0) return Errno{connected.error()};
  Dialled dialled{ConnectionId{connected.connection()}};
  if (connected.has_local()) dialled.local = EndpointIn(connected.local());
  return dialled;
}

}  // namespace

Result<> GateClient::Start(Poller& poller, OwnedFd gate, OnIncoming on_incoming) {
  on_incoming_ = std::move(on_incoming);
  if (gate.valid()) gate_ = TRY(poller.Open(std::move(gate), [this] { ReadReplies(); }));
  return Ok{};
}

Result<> GateClient::Resolve(const Origin& origin, const std::string& name,
                             std::function<void(Result<std::vector<Address>>)> done) {
  if (!gate_) {
    wire::AuditEvent event;
    event.set_type(wire::AuditEvent::DNS);
    event.set_host(name);
    Report(origin, event);
    return Errno{ENOENT};
  }
  wire::GateRequest request;
  request.set_resolve(name);
  return Ask(origin, request, {}, [done = std::move(done)](const wire::GateReply& reply) {
    done(AddressesIn(reply.resolved()));
  });
}

Result<> GateClient::CheckReachable(const Origin& origin, const Destination& destination) {
  if (gate_) return Ok{};
  wire::AuditEvent event;
  event.set_type(wire::AuditEvent::CONNECT);
  if (destination.path.empty()) {
    event.set_protocol(destination.type == SOCK_DGRAM ? wire::AuditEvent::UDP
                                                      : wire::AuditEvent::TCP);
    event.set_host(TextOf(destination.endpoint.address));
    event.set_port(destination.endpoint.port);
  } else {
    event.set_protocol(wire::AuditEvent::UNIX);
    event.set_host(destination.path);
  }
  Report(origin, event);
  return Errno{ENETUNREACH};
}

Result<> GateClient::Connect(const Origin& origin, const Destination& destination, OwnedFd data,
                             std::function<void(Result<Dialled>)> done) {
  TRY(CheckReachable(origin, destination));
  wire::GateRequest request;
  if (!destination.path.empty()) {
    request.set_connect_unix(destination.path);
  } else {
    Fill(destination.type == SOCK_DGRAM ? *request.mutable_connect_udp()
                                        : *request.mutable_connect_tcp(),
         destination.endpoint);
  }
  request.set_from_port(static_cast<uint64_t>(destination.from));
  request.set_uid(destination.uid);
  request.set_gid(destination.gid);
  return Ask(origin, request, std::move(data),
             [done = std::move(done), own = destination.own](const wire::GateReply& reply) {
               done(ConnectionIn(reply, own));
             });
}

Result<> GateClient::Ask(const Origin& origin, wire::GateRequest& request, OwnedFd data,
                         OnReply on_reply) {
  if (waiting_.size() >= kMaxWaiting) return Errno{ENOBUFS};
  request.set_id(++last_id_);
  request.set_program(origin.program.substr(0, wire::kMaxProgram));
  request.set_pid(origin.pid);
  waiting_[last_id_] = std::move(on_reply);
  gate_->Send(request.SerializeAsString(), std::move(data));
  return Ok{};
}

// These two each follow a reply, and the gate makes no more of those than it has connections.
void GateClient::Attach(ConnectionId connection, OwnedFd data) {
  wire::GateRequest request;
  request.mutable_attach()->set_connection(static_cast<uint64_t>(connection));
  if (gate_) gate_->Send(request.SerializeAsString(), std::move(data));
}

void GateClient::Close(ConnectionId connection) {
  wire::GateRequest request;
  request.set_close(static_cast<uint64_t>(connection));
  if (gate_) gate_->Send(request.SerializeAsString());
}

void GateClient::ServePorts(OwnedFd link) {
  wire::GateRequest request;
  request.set_serve_ports(true);
  if (gate_) gate_->Send(request.SerializeAsString(), std::move(link));
}

void GateClient::ReadReplies() {
  for (int turn = 0; turn < kRepliesPerTurn; ++turn) {
    const Result<Message> message = ReceiveMessage(gate_->fd(), kMaxReply, MSG_DONTWAIT);
    if (message.Is(EAGAIN)) return;
    wire::GateReply reply;
    if (!message.ok() || !reply.ParseFromString(message->bytes)) {
      gate_.reset();  // The monitor is about to end the sandbox. Until then, all is refused.
      for (const auto& [id, on_reply] : std::exchange(waiting_, {})) on_reply({});
      return;
    }
    Dispatch(reply);
  }
}

// The end of a flow needs no word: its data socket closes.
void GateClient::Dispatch(const wire::GateReply& reply) {
  if (reply.has_incoming()) {
    const wire::GateReply::Incoming& incoming = reply.incoming();
    const Endpoint local{EndpointIn(incoming.local()).address,
                         static_cast<uint16_t>(incoming.guest_port())};
    Result<OwnedFd> data =
        on_incoming_({PortId{incoming.port()}, local, EndpointIn(incoming.peer())});
    Attach(ConnectionId{incoming.connection()}, data.ok() ? std::move(*data) : OwnedFd());
  } else if (reply.has_refusal()) {
    wire::AuditEvent event;
    if (event.ParseFromString(reply.refusal())) on_refusal_(event, /*recorded=*/true);
  } else if (reply.has_network_changed()) {
    network_changed_ = true;
  } else if (const auto asked = waiting_.extract(reply.id())) {
    asked.mapped()(reply);
  }
}

void GateClient::Report(const Origin& origin, wire::AuditEvent& event) {
  event.set_program(origin.program.substr(0, wire::kMaxProgram));
  event.set_pid(origin.pid);
  event.set_rule(kRule);
  event.set_reason("no network is allowed");
  on_refusal_(event, /*recorded=*/false);
}

}  // namespace picket::netstack
