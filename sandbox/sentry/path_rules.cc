#include "sandbox/sentry/path_rules.h"

#include "base/status.h"
#include "fs/path_rules.h"
#include "policy/paths.h"
#include "sentry/evidence.h"
#include "sentry/kernel.h"

namespace picket::sandbox {

absl::Status WatchPaths(const std::string& rules, sentry::Kernel& kernel) {
  const policy::PathJudge* judge = nullptr;
  if (!rules.empty()) {  // Never freed: the platform's threads use it.
    policy::PathRules parsed = TRY_STATUS(policy::PathRules::Parse(rules));
    judge = new policy::PathJudge(TRY_STATUS(policy::PathJudge::Create(std::move(parsed))));
  }
  fs::EnforcePathRules(judge, [&kernel](const fs::FileUse& use, const policy::PathDenial* denial) {
    const auto access = use.writes ? sentry::FileAccess::kWrite : sentry::FileAccess::kRead;
    sentry::Evidence& evidence = kernel.evidence();
    if (denial == nullptr) {
      return evidence.RecordFile(kernel.current(), access, use.operation, use.path, use.new_path);
    }
    evidence.DenyFile(kernel.current(), access, use.operation, use.path,
                      {denial->rule, denial->reason, denial->instead}, use.new_path);
  });
  return absl::OkStatus();
}

}  // namespace picket::sandbox
