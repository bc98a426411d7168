// The gate's two message sockets. wire/gate_launch.h describes them.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "netstack/gate/sockets.h"
#include "policy/network.h"
#include "wire/audit.pb.h"
#include "wire/gate.pb.h"
#include "wire/gate_control.pb.h"

namespace picket::gate {

// Says why on standard error, and exits. The monitor then ends the sandbox.
[[noreturn]] void Die(std::string_view reason);

// These wait for room, and die if the monitor cannot be told: nothing may go unrecorded.
void TellMonitor(const wire::GateReport& report, int passed = -1);
void Audit(wire::AuditEvent event);
// For a gate without a policy.
void StopAuditing();
// Has Audit pass each refusal on to the sentry too, which gives the agent the reason.
void TellRefusals();
void SetDecision(const policy::Decision& decision, wire::AuditEvent& event);

// These die if what the sentry sent is not that.
Endpoint ReadEndpoint(const wire::GateEndpoint& endpoint);
void RequireDataSocket(int fd, bool datagrams);

template <typename T>
struct Received {
  T message;
  OwnedFd fd;
};

// Nothing if no command waits.
std::optional<Received<wire::GateCommand>> ReceiveCommand();

// Never waits for the sentry.
class SentryChannel {
 public:
  // There is only one, which Audit finds.
  SentryChannel();
  SentryChannel(const SentryChannel&) = delete;
  SentryChannel& operator=(const SentryChannel&) = delete;

  // Nothing if no request waits. Dies if the sentry sends something else.
  std::optional<Received<wire::GateRequest>> Receive();
  void Send(const wire::GateReply& reply);
  void Flush();

  bool closed() const { return closed_; }
  // While so many replies wait, take on no work that would add to them.
  bool congested() const { return unsent_.size() >= kMaxUnsent; }
  bool has_unsent() const { return !unsent_.empty(); }

 private:
  static constexpr size_t kMaxUnsent = 16384;

  std::deque<std::string> unsent_;
  bool closed_ = false;
};

}  // namespace picket::gate
