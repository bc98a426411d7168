// Asks a policy's own judges what they would say in a run from the current folder, with no options.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "policy/commands.h"
#include "policy/reader.h"

namespace picket::cli {

struct Finding {
  std::string subject;  // "write /home/me/project/a".
  std::string verdict;  // As the policy's words have it: "allow", "deny", "require_approval"...
  std::string rule;
  std::string reason;
  std::string instead;
};
using Findings = std::vector<Finding>;

// Reading it, then writing it, then applying it if that needs more than usual.
absl::StatusOr<Findings> JudgePath(const policy::Policy& policy, const policy::Places& places,
                                   const std::string& path);
// One for each stage of a pipeline.
absl::StatusOr<Findings> JudgeCommand(const policy::Policy& policy, const policy::Places& places,
                                      const std::string& line);
// NAME, ADDRESS, either with a :PORT, a URL or a socket's path. Nothing is looked up.
absl::StatusOr<Findings> JudgeHost(const policy::Policy& policy, const policy::Places& places,
                                   const std::string& host, const std::string& method);
Finding JudgeVariable(const policy::Policy& policy, const std::string& name);

// The mode of a run, under the ceiling.
policy::Mode ModeOf(const policy::Policy& policy);

}  // namespace picket::cli
