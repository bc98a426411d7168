// Runs a sentry, and its gate, from launch to end, attached to the caller's streams and signals.
#pragma once

#include <unistd.h>

#include <chrono>
#include <optional>
#include <string>

#include "policy/masker.h"
#include "sandbox/approvals.h"
#include "sandbox/audit_log.h"
#include "sandbox/network.h"
#include "sandbox/outcome.h"
#include "sandbox/quotas.h"
#include "sandbox/terminal.h"
#include "wire/control.pb.h"

namespace picket::sandbox {

class Residence;

struct Supervision {
  std::string sentry_program;
  StandardStreams streams = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
  std::optional<int> trace;  // Borrowed.
  std::optional<std::chrono::nanoseconds> timeout;
  policy::Masker masker;                  // For all that is relayed from the sandbox.
  std::optional<ApprovalPlan> approvals;  // If the policy may ask for any.
  Quotas::Plan quotas;
  Residence* residence = nullptr;  // If the sandbox stays up.
};

// When this returns, however it went, no process of the sandbox is left and the caller's terminal
// is as it was. It takes over this process's signals (signals.h), so only one may run at a time.
Outcome Supervise(wire::Spec spec, const Supervision& supervision, AuditLog& audit,
                  std::optional<GatePlan> gate = std::nullopt);

}  // namespace picket::sandbox
