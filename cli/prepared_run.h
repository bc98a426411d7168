// A sandbox from its options to its end, for `picket run` and `picket start`.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "cli/run.h"
#include "cli/run_record.h"
#include "sandbox/accounts.h"
#include "sandbox/limits.h"
#include "sandbox/secrets.h"
#include "sandbox/snapshots.h"
#include "sandbox/supervisor.h"

namespace picket::cli {

// Prepare it, and then Run or Stay, once. Those return the exit status, and say what there is to
// say.
class PreparedRun {
 public:
  struct Staying {
    // It takes commands now. `messages` is the sandbox's file of that name.
    std::function<void(const std::string& name, int messages)> on_open;
    bool by_itself = false;  // And not for the life of another command.
  };

  absl::Status Prepare(const RunOptions& given);
  int Run();
  int Stay(const Staying& staying);

 private:
  absl::Status Plan();
  absl::Status PlanGate();
  absl::Status OpenSandbox();
  absl::StatusOr<sandbox::Outcome> StayAndReset(sandbox::Residence& residence);
  int Finish(sandbox::Outcome outcome, bool discard = false);

  RunOptions options_;
  policy::Policy policy_;
  policy::Limits limits_;
  std::optional<sandbox::Store> store_;
  std::optional<sandbox::Snapshot> snapshot_;
  sandbox::Grants grants_;
  sandbox::Caller caller_;
  sandbox::NetworkPlan network_;
  sandbox::SecretsPlan secrets_;
  sandbox::Supervision supervision_;
  OwnedFd trace_;
  std::unique_ptr<RunRecord> record_;
  std::unique_ptr<sandbox::RunLimits> imposed_;
  std::optional<sandbox::StoredSandbox> stored_;
  wire::Spec spec_;
  absl::Status begun_;
};

}  // namespace picket::cli
