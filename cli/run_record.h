// What `picket run` leaves as evidence: its part of the audit log, and the review bundle.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "cli/run.h"
#include "policy/reader.h"
#include "sandbox/audit_log.h"
#include "sandbox/outcome.h"
#include "sandbox/review/bundle.h"
#include "sandbox/review/installs.h"
#include "sandbox/store.h"

namespace picket::wire {
class Spec;
}

namespace picket::cli {

class RunRecord {
 public:
  // Before there is a sandbox, so that a mistake in the options leaves none behind.
  static absl::StatusOr<std::unique_ptr<RunRecord>> Prepare(const RunOptions& options,
                                                            const policy::Policy& policy);

  void HideBundle(wire::Spec& spec) const;
  // Opens the log, before the guest runs. `masker` covers all that is written from here on.
  absl::Status Begin(const sandbox::Store& store, const sandbox::StoredSandbox& stored,
                     policy::Masker masker);
  sandbox::AuditLog& audit() { return *audit_; }
  // While the guest is paused. `path` is as for --bundle.
  absl::Status BundleSoFar(const sandbox::StoredSandbox& stored, const std::string& path) const;
  // While it is up. See PatchForGuest.
  absl::StatusOr<std::string> PatchSoFar(const sandbox::StoredSandbox& stored,
                                         const std::string& rules,
                                         std::vector<std::string> paths) const;
  // Once the guest is gone, and while the sandbox is still there.
  absl::Status End(const sandbox::StoredSandbox& stored, const sandbox::Outcome& outcome,
                   int exit_status);

 private:
  explicit RunRecord(const RunOptions& options) : options_(options) {}

  sandbox::ChangedFiles Changes(const sandbox::StoredSandbox& stored) const;

  const RunOptions& options_;
  std::string state_;
  absl::Time started_;
  std::optional<sandbox::AuditLog> audit_;
  sandbox::Installs installs_;
  std::unique_ptr<sandbox::Baseline> baseline_;  // In workspace-write mode.
  sandbox::BundlePlan plan_;
  std::optional<sandbox::BundleFolder> bundle_;
};

}  // namespace picket::cli
