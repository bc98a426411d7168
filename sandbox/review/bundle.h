// The review bundle: the evidence of a run, for someone who was not there. See docs/audit.md.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "policy/artifacts.h"
#include "sandbox/audit_log.h"
#include "sandbox/review/bundle_folder.h"
#include "sandbox/review/changed_files.h"
#include "sandbox/review/dossier.h"

namespace picket::sandbox {

inline constexpr int kBundleVersion = 1;

// Nothing in it is masked yet.
struct BundlePlan {
  std::string sandbox;
  std::string task;
  std::vector<std::string> command;
  std::string mode;
  std::string base_commit;
  std::string patch_source;
  std::vector<std::string> options;  // Those that add to the policy.
  std::optional<std::string> policy;
  std::optional<std::string> ceiling;
  policy::Artifacts artifacts;
  // Why a change needs a reviewer's eye. Empty if it does not.
  std::function<std::string(const ChangedFile&)> review_reason;
  int exit_status = 0;
};

// Masks as `log` does. The manifest comes last, so a bundle that has one is whole.
absl::Status WriteBundle(const BundleFolder& folder, const BundlePlan& plan,
                         const ChangedFiles& changed, const AuditLog& log);

// Its parts. Each writes its files, and adds to `dossier`.

// bundle_patch.cc: changes.patch.
absl::Status AddPatch(const BundleFolder& folder, const BundlePlan& plan,
                      const ChangedFiles& changed, const policy::Masker& masker, Dossier& dossier);
// bundle_logs.cc: audit.jsonl, command-log.jsonl and output.txt.
absl::Status AddLogs(const BundleFolder& folder, int log, Dossier& dossier);

}  // namespace picket::sandbox
