// The monitor's side of a running `picket-gate` (wire/gate_launch.h). All that it sends is hostile.
#pragma once

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "sandbox/audit_log.h"
#include "sandbox/launch.h"
#include "sandbox/network.h"

namespace picket::sandbox {

// Destroying it kills the gate, which closes the published ports.
class Gate {
 public:
  // Sets `sentry_end` to the socket that the sentry is to get. `audit` must outlive the gate.
  static absl::StatusOr<Gate> Start(GatePlan plan, AuditLog& audit, OwnedFd& sentry_end);

  // Readable when Step has work. -1 once the gate has ended.
  int fd() const { return process_.control.get(); }
  bool ready() const { return ready_; }
  bool ended() const { return !process_.control.valid(); }

  // Deals with some of what the gate has sent, or with its end. After an error it has ended.
  absl::Status Step();
  // Once the sentry is gone: has it cut what is still draining, and waits, for a few seconds at
  // most, for the last events and the end.
  absl::Status Finish();

 private:
  Gate(Launched process, OwnedFd diagnostics, std::map<std::string, OwnedFd> unix_sockets,
       AuditLog& audit)
      : process_(std::move(process)),
        diagnostics_(std::move(diagnostics)),
        unix_sockets_(std::move(unix_sockets)),
        audit_(audit) {}

  absl::Status OnReport(const std::string& bytes);
  absl::Status OnDial(const wire::GateReport::DialUnix& request);
  absl::Status OnClosed();
  absl::Status Kill(absl::Status cause);

  Launched process_;
  OwnedFd diagnostics_;
  std::map<std::string, OwnedFd> unix_sockets_;
  AuditLog& audit_;
  bool ready_ = false;
};

}  // namespace picket::sandbox
