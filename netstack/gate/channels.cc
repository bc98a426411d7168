#include "netstack/gate/channels.h"

#include <sys/socket.h>
#include <unistd.h>

#include "base/message.h"
#include "base/strings.h"
#include "wire/gate_launch.h"

namespace picket::gate {
namespace {

// So that an event fits in a message, whatever the sentry and the guest put into it.
constexpr size_t kMaxText = 2048;

// Six of these fit in a reply.
constexpr size_t kMaxTold = 512;

bool auditing = true;
bool telling = false;
SentryChannel* sentry = nullptr;

void Tell(const wire::AuditEvent& event) {
  wire::AuditEvent told;
  told.set_type(event.type());
  told.set_pid(event.pid());
  told.set_port(event.port());
  told.set_host(event.host().substr(0, kMaxTold));
  told.set_method(event.method().substr(0, kMaxTold));
  told.set_path(event.path().substr(0, kMaxTold));
  told.set_rule(event.rule().substr(0, kMaxTold));
  told.set_reason(event.reason().substr(0, kMaxTold));
  told.set_instead(event.instead().substr(0, kMaxTold));
  wire::GateReply reply;
  reply.set_refusal(told.SerializeAsString());
  if (!sentry->congested()) sentry->Send(reply);
}

}  // namespace

void Die(std::string_view reason) {
  WriteAll(STDERR_FILENO, Cat(reason, "\n")).IgnoreError();
  _exit(1);
}

void TellMonitor(const wire::GateReport& report, int passed) {
  if (!SendMessage(wire::kGateControlFd, report.SerializeAsString(), passed).ok()) {
    Die("the gate cannot report to the monitor");
  }
}

void StopAuditing() { auditing = false; }
void TellRefusals() { telling = true; }

void Audit(wire::AuditEvent event) {
  if (!auditing) return;
  for (std::string* text : {event.mutable_program(), event.mutable_host(), event.mutable_rule(),
                            event.mutable_reason()}) {
    if (text->size() > kMaxText) text->resize(kMaxText);
  }
  wire::GateReport report;
  report.set_event(event.SerializeAsString());
  TellMonitor(report);
  const bool judged = event.type() != wire::AuditEvent::APPROVAL;
  if (telling && judged && !event.allowed() && !event.inbound()) Tell(event);
}

void SetDecision(const policy::Decision& decision, wire::AuditEvent& event) {
  event.set_allowed(decision.allowed);
  event.set_rule(decision.rule);
  event.set_reason(decision.reason);
}

Endpoint ReadEndpoint(const wire::GateEndpoint& endpoint) {
  const auto address = policy::IpAddress::FromBytes(endpoint.address());
  if (!address || endpoint.port() > UINT16_MAX) Die("the sentry sent the gate a malformed address");
  return {*address, static_cast<uint16_t>(endpoint.port())};
}

// Any other descriptor could have the gate use it with powers that the sentry lacks.
void RequireDataSocket(int fd, bool datagrams) {
  const Result<int> family = SocketOption(fd, SO_DOMAIN);
  const Result<int> type = SocketOption(fd, SO_TYPE);
  if (!family.ok() || !type.ok() || *family != AF_UNIX || (*type != SOCK_STREAM) != datagrams) {
    Die("the sentry sent the gate the wrong kind of descriptor");
  }
}

std::optional<Received<wire::GateCommand>> ReceiveCommand() {
  Result<Message> message =
      ReceiveMessage(wire::kGateControlFd, wire::kMaxGateMessage, MSG_DONTWAIT);
  if (message.Is(EAGAIN)) return std::nullopt;
  Received<wire::GateCommand> command;
  if (!message.ok() || !command.message.ParseFromString(message->bytes)) {
    Die("the gate has lost the monitor");
  }
  command.fd = std::move(message->fd);
  return command;
}

SentryChannel::SentryChannel() { sentry = this; }

std::optional<Received<wire::GateRequest>> SentryChannel::Receive() {
  Result<Message> message =
      ReceiveMessage(wire::kGateSentryFd, wire::kMaxGateMessage, MSG_DONTWAIT);
  closed_ |= message.Is(EPIPE);
  if (closed_ || message.Is(EAGAIN)) return std::nullopt;
  Received<wire::GateRequest> request;
  if (!message.ok() || !request.message.ParseFromString(message->bytes)) {
    Die("the sentry sent the gate a malformed request");
  }
  request.fd = std::move(message->fd);
  return request;
}

void SentryChannel::Send(const wire::GateReply& reply) {
  unsent_.push_back(reply.SerializeAsString());
  if (unsent_.size() == 1) Flush();
}

void SentryChannel::Flush() {
  for (; !unsent_.empty(); unsent_.pop_front()) {
    const Result<> sent = SendMessage(wire::kGateSentryFd, unsent_.front(), -1, MSG_DONTWAIT);
    if (sent.Is(EAGAIN)) return;
    if (!sent.ok() && !sent.Is(EPIPE) && !sent.Is(ECONNRESET))
      Die("the gate cannot answer the sentry");
  }
}

}  // namespace picket::gate
