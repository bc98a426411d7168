// The monitor's side of a running `picket-gate` (wire/gate_launch.h). All that it sends is hostile.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "base/message.h"
#include "sandbox/audit_log.h"
#include "sandbox/launch.h"
#include "sandbox/network.h"

namespace picket::sandbox {

// Destroying it kills the gate, which closes the published ports.
class Gate {
 public:
  // Sets `sentry_end` to the socket that the sentry is to get. `audit` must outlive the gate, and
  // is not used if the plan is an open one. After this, no path is used but the plan's
  // `descriptor_folder` and that of a log that was not prepared.
  //
  // Call Step promptly whenever fd() is readable: a container's bind may be waiting for it. With
  // the plan's volumes or low ports, that takes CAP_SETUID, CAP_SETGID, CAP_DAC_OVERRIDE and a
  // short-lived child, or CAP_NET_BIND_SERVICE.
  static absl::StatusOr<Gate> Start(GatePlan plan, AuditLog& audit, OwnedFd& sentry_end);

  // Moves it to the `packet` uplink, before the guest runs. Its spec must allow for that. After an
  // error it is as it was.
  absl::Status TakeInterface(const EthernetInterface& interface, bool alone);

  // Adds the plan's certificates to `spec`. If the gate has one of its own, waits until it is
  // ready.
  absl::Status AddTrustTo(wire::Spec& spec);

  // Readable when Step has work. -1 once the gate has ended.
  int fd() const { return process_.control.get(); }
  AuditLog& audit() const { return audit_; }
  bool ready() const { return ready_; }
  bool ended() const { return !process_.control.valid(); }

  // Deals with some of what the gate has sent, or with its end. After an error it has ended.
  absl::Status Step();
  // Its Questions (wire/approvals.proto) since the last call, and the way back for an Answer.
  std::vector<std::string> TakeQuestions() { return std::exchange(questions_, {}); }
  absl::Status Tell(const std::string& answer);
  // Once the sentry is gone: has it cut what is still draining, and waits, for a few seconds at
  // most, for the last events and the end.
  absl::Status Finish();

 private:
  Gate(Launched process, OwnedFd diagnostics, GatePlan plan, AuditLog& audit)
      : process_(std::move(process)),
        diagnostics_(std::move(diagnostics)),
        plan_(std::move(plan)),
        audit_(audit) {}

  absl::Status OnReport(const Message& message);
  absl::Status OnDial(const wire::GateReport::DialUnix& request);
  absl::Status OnBind(const std::string& address, int socket);
  absl::Status Answer(const wire::GateCommand& command, int passed = -1);
  absl::Status OnClosed();
  absl::Status Kill(absl::Status cause);

  std::optional<TakenInterface> interface_;  // Outlasts the process.
  Launched process_;
  OwnedFd diagnostics_;
  GatePlan plan_;
  AuditLog& audit_;
  bool ready_ = false;
  std::vector<std::string> questions_;
  std::string authority_;
};

}  // namespace picket::sandbox
