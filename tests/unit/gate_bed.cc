#include "tests/unit/gate_bed.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <array>

#include "base/message.h"
#include "base/strings.h"
#include "policy/address.h"
#include "tests/support/must.h"
#include "tests/support/scratch.h"
#include "tests/support/stage.h"
#include "wire/gate_launch.h"

namespace picket::test {
namespace {

SocketPair MakePair(int type) {
  std::array<int, 2> ends{};
  Must(Succeeded(socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data())), "socketpair");
  const timeval patience{30, 0};
  setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  return {OwnedFd(ends[0]), OwnedFd(ends[1])};
}

std::string Line(const wire::AuditEvent& event) {
  const char* type = event.type() == wire::AuditEvent::DNS ? "dns" : "connect";
  return Cat(event.closed() ? "closed" : type, event.allowed() ? " allow " : " deny ",
             policy::JoinHostPort(event.host(), event.port()),
             event.closed() ? Cat(" ", event.bytes_sent(), "/", event.bytes_received()) : "");
}

void Dial(int control, const wire::GateReport::DialUnix& request) {
  const OwnedFd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{AF_UNIX};
  request.path().copy(address.sun_path, sizeof address.sun_path - 1);
  const bool connected =
      connect(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0;
  wire::GateCommand command;
  command.mutable_dialled()->set_error(connected ? 0 : errno);
  command.mutable_dialled()->set_id(request.id());
  SendMessage(control, command.SerializeAsString(), connected ? fd.get() : -1).IgnoreError();
}

}  // namespace

GateBed::GateBed(GateSetup setup) {
  for (const std::string& target : setup.allow) setup.policy.add_allow()->set_target(target);
  setup.spec.set_policy(setup.policy.SerializeAsString());
  SocketPair sentry = MakePair(SOCK_SEQPACKET);
  SocketPair diagnostics = MakePair(SOCK_STREAM);
  sentry_ = std::move(sentry.ours);
  diagnostics_ = std::move(diagnostics.ours);
  gate_ = std::make_unique<sandbox::Launched>(
      sandbox::LaunchGate(
          BuildPath("bin/picket-gate"), setup.spec,
          {std::move(diagnostics.theirs), std::move(sentry.theirs), std::move(setup.listeners)})
          .value());
  if (!ReceiveMessage(gate_->control.get(), wire::kMaxGateMessage).ok()) {
    throw std::runtime_error("the gate did not start: " + Diagnostics());
  }
  monitor_ = std::thread([this] { ServeAsMonitor(); });
}

GateBed::~GateBed() {
  if (!monitor_.joinable()) return;
  gate_->process.Kill();
  monitor_.join();
}

void GateBed::ServeAsMonitor() {
  while (true) {
    const Result<Message> message = ReceiveMessage(gate_->control.get(), wire::kMaxGateMessage);
    wire::GateReport report;
    if (!message.ok() || !report.ParseFromString(message->bytes)) return;
    if (report.has_dial_unix()) Dial(gate_->control.get(), report.dial_unix());
    if (report.has_event()) events_.emplace_back().ParseFromString(report.event());
  }
}

void GateBed::Send(wire::GateRequest request, int fd) {
  request.set_program("/bin/client");
  request.set_pid(7);
  Must(SendMessage(sentry_.get(), request.SerializeAsString(), fd), "send to the gate");
}

wire::GateReply GateBed::NextReply() {
  const Message message = Must(ReceiveMessage(sentry_.get(), 1024), "receive from the gate");
  wire::GateReply reply;
  if (message.fd.valid() || !reply.ParseFromString(message.bytes)) {
    throw std::runtime_error("the gate sent something other than a reply");
  }
  return reply;
}

wire::GateReply::Resolved GateBed::Resolve(const std::string& name) {
  wire::GateRequest request;
  request.set_resolve(name);
  Send(request);
  return NextReply().resolved();
}

GuestSocket GateBed::Open(const wire::GateRequest& request, int type) {
  SocketPair pair = MakePair(type);
  Send(request, pair.theirs.get());
  pair.theirs = {};
  const wire::GateReply reply = NextReply();
  if (!reply.has_connected()) throw std::runtime_error("the gate did not answer the connect");
  return {reply.connected().error(), reply.connected().connection(), std::move(pair.ours)};
}

GuestSocket GateBed::Connect(const std::string& address, uint16_t port) {
  wire::GateRequest request;
  request.mutable_connect_tcp()->set_address(address);
  request.mutable_connect_tcp()->set_port(port);
  return Open(request, SOCK_STREAM);
}

GuestSocket GateBed::ConnectUdp(const std::string& address, uint16_t port) {
  wire::GateRequest request;
  request.mutable_connect_udp()->set_address(address);
  request.mutable_connect_udp()->set_port(port);
  return Open(request, SOCK_SEQPACKET);
}

GuestSocket GateBed::ConnectUnix(const std::string& path) {
  wire::GateRequest request;
  request.set_connect_unix(path);
  return Open(request, SOCK_STREAM);
}

GuestSocket GateBed::Attach(uint64_t connection) {
  SocketPair pair = MakePair(SOCK_STREAM);
  wire::GateRequest request;
  request.mutable_attach()->set_connection(connection);
  Send(request, pair.theirs.get());
  return {0, connection, std::move(pair.ours)};
}

void GateBed::LoseMonitor() { shutdown(gate_->control.get(), SHUT_RD); }

std::string GateBed::Proc(const std::string& name) const {
  const std::string about = ReadFile(Cat("/proc/self/fdinfo/", gate_->process.exit_fd()));
  return Cat("/proc/", std::stoi(about.substr(about.find("Pid:") + 4)), "/", name);
}

int GateBed::Finish() {
  sentry_ = {};
  monitor_.join();
  for (const wire::AuditEvent& event : events_) log_.push_back(Line(event));
  return Must(gate_->process.Reap(), "wait for the gate");
}

std::string GateBed::Diagnostics() const { return Must(ReadAll(diagnostics_.get(), 4096), "read"); }

}  // namespace picket::test
