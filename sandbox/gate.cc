#include "sandbox/gate.h"

#include <poll.h>
#include <sys/socket.h>

#include <chrono>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "base/message.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/pipe.h"
#include "sandbox/pump.h"
#include "sandbox/socket_files.h"
#include "wire/audit.pb.h"
#include "wire/gate_launch.h"
#include "wire/launch.h"

namespace picket::sandbox {
namespace {

using Clock = std::chrono::steady_clock;

// For the gate to report the connections that it cuts.
constexpr std::chrono::seconds kFinishGrace(10);
constexpr std::chrono::seconds kStartPatience(30);
constexpr int kExitMilliseconds = 1000;
// So that a busy gate cannot keep the supervisor from its other work.
constexpr int kReportsPerStep = 64;
constexpr size_t kMaxLastWords = 1024;

absl::Status Misbehaved(std::string_view how) { return absl::InternalError(Cat("the gate ", how)); }

Result<> BindIpSocket(int socket, const std::string& address) {
  int family = 0;
  socklen_t size = sizeof family;
  TRY(Succeeded(getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &family, &size)));
  if (family != AF_INET && family != AF_INET6) return Errno{EAFNOSUPPORT};
  return Succeeded(bind(socket, reinterpret_cast<const sockaddr*>(address.data()), address.size()));
}

std::string LastWords(int pipe) {
  std::string text(kMaxLastWords, '\0');
  text.resize(std::max<ssize_t>(read(pipe, text.data(), text.size()), 0));
  const absl::string_view words = absl::StripPrefix(absl::StripAsciiWhitespace(text), "picket: ");
  return words.empty() ? "" : Cat(": ", words);
}

}  // namespace

absl::StatusOr<Gate> Gate::Start(GatePlan plan, AuditLog& audit, OwnedFd& sentry_end) {
  constexpr std::string_view kWhat = "cannot prepare the gate";
  SocketPair link = TRY_STATUS(Explain(MakeMessagePair(), kWhat));
  // It is read only at the end, so neither side may wait for the other.
  Pipe diagnostics = TRY_STATUS(Explain(MakePipe(O_NONBLOCK), kWhat));
  Launched process = TRY_STATUS(LaunchGate(
      plan.program, plan.spec,
      {std::move(diagnostics.writer), std::move(link.theirs), std::move(plan.listeners)}));
  sentry_end = std::move(link.ours);
  Gate gate(std::move(process), std::move(diagnostics.reader), std::move(plan), audit);
  if (const std::optional<EthernetInterface>& interface = gate.plan_.interface) {
    const absl::Status taken = gate.TakeInterface(*interface, /*alone=*/false);
    if (!taken.ok()) return UplinkError(taken);
  }
  return gate;
}

absl::Status Gate::TakeInterface(const EthernetInterface& interface, bool alone) {
  using Uplink = wire::GateCommand::Uplink;
  TakenInterface taken = TRY_STATUS(TakenInterface::Take(interface, alone));
  wire::GateCommand command;
  command.mutable_uplink()->set_interface(interface.index);
  for (const auto& [part, fd] :
       {std::pair(Uplink::PORT_TABLE, &taken.port_table),
        std::pair(Uplink::DOORBELL, &taken.doorbell), std::pair(Uplink::FRAMES, &taken.frames)}) {
    command.mutable_uplink()->set_part(part);
    TRY_STATUS(Answer(command, std::exchange(*fd, {}).get()));
  }
  interface_.emplace(std::move(taken));
  return absl::OkStatus();
}

absl::Status Gate::AddTrustTo(wire::Spec& spec) {
  if (!plan_.trust) return absl::OkStatus();
  const Clock::time_point until = Clock::now() + kStartPatience;
  while (!plan_.spec.interception().empty() && !ready_) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(until - Clock::now()).count();
    PollOne(fd(), POLLIN, std::max<int>(left, 0));
    TRY_STATUS(Step());
    if (left <= 0 && !ready_) return Kill(Misbehaved("did not get ready"));
  }
  AddTrust(*plan_.trust, authority_, spec);
  return absl::OkStatus();
}

absl::Status Gate::Step() {
  for (int count = 0; count < kReportsPerStep && !ended(); ++count) {
    const Result<Message> message = ReceiveMessage(fd(), wire::kMaxGateMessage, MSG_DONTWAIT);
    if (message.Is(EAGAIN)) break;
    if (message.Is(EPIPE)) return OnClosed();
    if (!message.ok()) return Kill(Misbehaved("sent a malformed report"));
    if (absl::Status handled = OnReport(*message); !handled.ok()) {
      return Kill(std::move(handled));
    }
  }
  return absl::OkStatus();
}

absl::Status Gate::Finish() {
  wire::GateCommand command;
  command.set_hurry(true);
  // A gate that cannot take this is ending, or is killed below.
  if (!ended()) SendMessage(fd(), command.SerializeAsString(), -1, MSG_DONTWAIT).IgnoreError();
  const Clock::time_point until = Clock::now() + kFinishGrace;
  while (!ended()) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(until - Clock::now()).count();
    // Time may have passed while we were stopped, so what is already there gets a look.
    PollOne(fd(), POLLIN, std::max<int>(left, 0));
    TRY_STATUS(Step());
    if (left <= 0 && !ended()) return Kill(Misbehaved("did not end with the sandbox"));
  }
  return absl::OkStatus();
}

absl::Status Gate::OnReport(const Message& message) {
  wire::GateReport report;
  wire::AuditEvent event;
  if (!report.ParseFromString(message.bytes)) return Misbehaved("sent a malformed report");
  if (report.has_question() && questions_.size() < wire::kMaxQuestions) {
    questions_.push_back(report.question());
    return absl::OkStatus();
  }
  if (report.has_ready() && !std::exchange(ready_, true)) {
    authority_ = report.authority();
    return absl::OkStatus();
  }
  if (report.has_dial_unix()) return OnDial(report.dial_unix());
  if (report.has_bind()) return OnBind(report.bind(), message.fd.get());
  if (report.has_event() && !plan_.spec.open() && event.ParseFromString(report.event())) {
    return audit_.Record(Reporter::kGate, event);
  }
  return Misbehaved("sent a malformed report");
}

absl::Status Gate::OnDial(const wire::GateReport::DialUnix& request) {
  const auto listed = plan_.unix_sockets.find(request.path());
  if (listed == plan_.unix_sockets.end() && !plan_.spec.container()) {
    return Misbehaved("asked for a socket that is not allowed");
  }
  const Result<OwnedFd> stream =
      plan_.spec.container() ? DialInVolume(plan_.volumes, request.path(), plan_.descriptor_folder,
                                            {request.uid(), request.gid()})
                             : DialSocketFile(listed->second.get(), plan_.descriptor_folder);
  wire::GateCommand command;
  command.mutable_dialled()->set_id(request.id());
  if (!stream.ok()) command.mutable_dialled()->set_error(static_cast<int>(stream.error()));
  return Answer(command, stream.ok() ? stream->get() : -1);
}

absl::Status Gate::OnBind(const std::string& address, int socket) {
  const Result<> bound = plan_.binds_low_ports ? BindIpSocket(socket, address) : Errno{EACCES};
  wire::GateCommand command;
  command.set_bound(bound.ok() ? 0 : static_cast<int>(bound.error()));
  return Answer(command);
}

absl::Status Gate::Tell(const std::string& answer) {
  wire::GateCommand command;
  command.set_answer(answer);
  return ended() ? absl::OkStatus() : Answer(command);
}

absl::Status Gate::Answer(const wire::GateCommand& command, int passed) {
  const Result<> sent = SendMessage(fd(), command.SerializeAsString(), passed, MSG_DONTWAIT);
  // These mean that it is ending, which we hear of anyway.
  if (sent.Is(EPIPE) || sent.Is(ECONNRESET)) return absl::OkStatus();
  return Explain(sent, "cannot answer the gate").status();
}

absl::Status Gate::OnClosed() {
  process_.control = OwnedFd();
  PollOne(process_.process.exit_fd(), POLLIN, kExitMilliseconds);
  process_.process.Kill();
  const int status = TRY_STATUS(Explain(process_.process.Reap(), "cannot wait for the gate"));
  if (status == 0 && ready_) return absl::OkStatus();
  return Misbehaved(Cat(DescribeWaitStatus(status), LastWords(diagnostics_.get())));
}

absl::Status Gate::Kill(absl::Status cause) {
  process_.process.Kill();
  process_.control = OwnedFd();
  return cause;
}

}  // namespace picket::sandbox
