// What the sentry asks of the gate. A malformed request ends the gate by design, and would end the
// fuzzer, so those are left out here; tests/unit/gate_test.cc sends them.

#include "netstack/gate/gate.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "base/message.h"
#include "tests/fuzz/target.h"
#include "tests/support/loopback.h"
#include "tests/support/must.h"
#include "wire/gate_datagram.h"
#include "wire/gate_launch.h"
#include "wire/policy.pb.h"

namespace picket::fuzz {
namespace {

using test::Must;
using wire::GateRequest;
using wire::PortRequest;

constexpr uint16_t kOpenPort = 8000;
// The gate waits for the monitor to read, which nobody does until the end.
constexpr int kMostRequests = 8;
const std::string kLoopbackBytes("\x7f\0\0\1", 4);

// Puts the other end at the number where the gate expects it.
OwnedFd ChannelAt(int number) {
  SocketPair pair = Must(MakeMessagePair());
  Must(Checked(dup2(pair.theirs.get(), number)));
  return std::move(pair.ours);
}

// A socket for the gate, on which the guest has sent `bytes`, and which it has closed.
OwnedFd DataSocket(bool datagrams, std::string_view bytes) {
  std::array<int, 2> ends{};
  Must(Succeeded(socketpair(AF_UNIX, datagrams ? SOCK_SEQPACKET : SOCK_STREAM, 0, ends.data())));
  Must(WriteAll(OwnedFd(ends[0]).get(), bytes));
  return OwnedFd(ends[1]);
}

bool IsEndpoint(const wire::GateEndpoint& endpoint) {
  return policy::IpAddress::FromBytes(endpoint.address()) && endpoint.port() <= UINT16_MAX;
}

gate::Router MakeRouter() {
  wire::NetworkPolicy rules;
  rules.set_default_ask(true);
  rules.add_allow()->set_target("*.example.com:8000");
  rules.add_allow()->set_target("127.0.0.1:8000");
  rules.add_deny()->set_target("closed.example.com");
  rules.add_unix_sockets("/run/open");
  wire::NetworkPolicy::Host& fixed = *rules.add_hosts();
  fixed.set_name("a.example.com");
  fixed.set_address("127.0.0.1");
  return {policy::NetworkPolicy::Create(rules).value(), gate::Proxies::Create({}).value()};
}

// What the gate is made from. Its resolver has no name server.
struct GateParts {
  OwnedFd monitor = ChannelAt(wire::kGateControlFd);
  OwnedFd sentry = ChannelAt(wire::kGateSentryFd);
  gate::Poller poller{Must(Own(epoll_create1(0)))};
  std::unique_ptr<gate::Resolver> resolver = gate::Resolver::Create({}, poller).value();
};

void RequireOnlyAllowed(int monitor) {
  for (Result<Message> message = Errno{};
       (message = ReceiveMessage(monitor, wire::kMaxGateMessage, MSG_DONTWAIT)).ok();) {
    wire::GateReport report;
    wire::AuditEvent event;
    Require(report.ParseFromString(message->bytes) && event.ParseFromString(report.event()),
            "the monitor can read a report");
    Require(!report.has_dial_unix() || report.dial_unix().path() == "/run/open",
            "only a listed socket is dialled");
    if (!event.allowed() || event.type() != wire::AuditEvent::CONNECT) continue;
    Require(event.protocol() == wire::AuditEvent::UNIX || event.port() == kOpenPort,
            "only what the policy allows is connected to");
  }
}

// Whether it is well-formed, and for connections of the one kind that this input has sockets for.
bool Suits(const GateRequest& request, bool datagrams) {
  if (request.has_connect_udp()) return datagrams && IsEndpoint(request.connect_udp());
  if (request.has_connect_tcp()) return !datagrams && IsEndpoint(request.connect_tcp());
  if (request.has_connect_unix()) return !datagrams;
  return request.has_resolve() || request.has_attach() || request.has_close();
}

// Requests, each with what the guest has sent on its socket, if it has one.
void AskGate(std::string_view bytes) {
  const test::Bound server = test::ListenTcp("127.0.0.1", kOpenPort);
  GateParts parts;
  Input input(bytes);
  const bool datagrams = input.Take<uint8_t>() % 2 == 1;
  for (int i = 0; i < kMostRequests && !input.empty(); ++i) {
    const auto request = input.TakeMessage<GateRequest>();
    const std::string_view sent = input.TakePiece();
    if (!Suits(request, datagrams) || request.ByteSizeLong() > wire::kMaxGateMessage) continue;
    const OwnedFd data = sent.empty() ? OwnedFd() : DataSocket(datagrams, sent);
    Must(SendMessage(parts.sentry.get(), request.SerializeAsString(), data.get()));
  }
  shutdown(parts.sentry.get(), SHUT_WR);
  wire::GateCommand hurry;
  hurry.set_hurry(true);
  Must(SendMessage(parts.monitor.get(), hurry.SerializeAsString()));
  gate::Gate running(parts.poller, *parts.resolver, MakeRouter(), {}, /*max_connections=*/4);
  Require(running.Run().ok(), "the gate outlasts its sentry");
  RequireOnlyAllowed(parts.monitor.get());
}

Seeds SampleGateRequests() {
  const auto turn = [](const GateRequest& request, std::string_view sent) {
    return Piece(request.SerializeAsString()) + Piece(sent);
  };
  GateRequest resolve;
  resolve.set_resolve("A.example.com.");
  GateRequest attach;
  attach.mutable_attach()->set_connection(1);
  GateRequest close;
  close.set_close(1);
  GateRequest local;
  local.set_connect_unix("/run/open");
  Seeds seeds = {Byte(0) + turn(local, "data")};
  // The last two are the first stand-in for a name, and an address that needs approval.
  for (const std::string& address :
       {kLoopbackBytes, std::string("\xc6\x12\0\1", 4), std::string("\x64\0\0\1", 4)}) {
    for (const bool datagrams : {false, true}) {
      GateRequest connect;
      connect.set_program("/bin/client");
      auto& to = datagrams ? *connect.mutable_connect_udp() : *connect.mutable_connect_tcp();
      to.set_address(address);
      to.set_port(kOpenPort);
      const std::string_view get = "GET / HTTP/1.1\r\nHost: a.example.com\r\n\r\n";
      seeds.push_back(Byte(datagrams ? 1 : 0) + turn(resolve, "") + turn(connect, "") +
                      turn(attach, get) + turn(connect, get) + turn(close, ""));
    }
  }
  return seeds;
}

// A container's requests for ports, each with a datagram that the guest has sent from it.
void AskForPorts(std::string_view bytes) {
  GateParts parts;
  gate::SentryChannel channel;
  gate::Uplink uplink(parts.poller);
  gate::Connections connections(parts.poller, uplink, *parts.resolver, channel, 4);
  const gate::Router router = MakeRouter();
  gate::Ports ports(parts.poller, uplink, connections, router, Must(gate::NamespaceView::Open()),
                    4);
  SocketPair requests = Must(MakeMessagePair());
  ports.Start(std::move(requests.theirs));
  Input input(bytes);
  for (int i = 1; i <= kMostRequests && !input.empty(); ++i) {
    auto request = input.TakeMessage<PortRequest>();
    const OwnedFd data = DataSocket(/*datagrams=*/true, input.TakePiece());
    request.set_id(i);
    if (request.has_bind()) request.mutable_bind()->set_port(i);
    if (request.kind_case() == PortRequest::KIND_NOT_SET) continue;
    if (request.has_bind() && !IsEndpoint(request.bind().local())) continue;
    Must(SendMessage(requests.ours.get(), request.SerializeAsString(), data.get()));
    ports.OnEvent({gate::Source::kPortRequests});
    wire::PortReply reply;
    const auto message = ReceiveMessage(requests.ours.get(), wire::kMaxGateMessage, MSG_DONTWAIT);
    Require(message.ok() && reply.ParseFromString(message->bytes) && reply.id() == request.id(),
            "each request is answered");
    for (const epoll_event& event : Must(parts.poller.Wait(0))) {
      const gate::Token token = gate::Token::Unpack(event.data.u64);
      if (token.source != gate::Source::kNamespace) ports.OnEvent(token);
    }
  }
  ports.CloseAll();
}

Seeds SamplePortRequests() {
  const auto turn = [](const PortRequest& request, std::string_view sent = "") {
    return Piece(request.SerializeAsString()) + Piece(sent);
  };
  PortRequest tcp;
  tcp.mutable_bind()->mutable_local()->set_address(kLoopbackBytes);
  tcp.mutable_bind()->mutable_local()->set_port(kOpenPort);
  PortRequest udp = tcp;
  udp.mutable_bind()->set_udp(true);
  PortRequest listen;
  listen.mutable_listen()->set_port(1);
  PortRequest release;
  release.mutable_release()->add_ports(1);
  PortRequest describe;
  describe.set_describe(true);
  const wire::DatagramHead head{.peer = policy::IpAddress::FromBytes(kLoopbackBytes)->v6_bytes(),
                                .peer_port = kOpenPort};
  return {turn(tcp) + turn(listen) + turn(describe) + turn(release),
          turn(udp, Encode(head) + "data") + turn(listen) + turn(release)};
}

const Target kGate("gate", {{AskGate, SampleGateRequests}, {AskForPorts, SamplePortRequests}},
                   1000);

}  // namespace
}  // namespace picket::fuzz
