// The policy file's section `syscalls`. The sentry enforces it as a seccomp profile
// (sentry/table/profile.h), which spares the loader's and the tracer's own calls.
#pragma once

#include <map>
#include <string>

#include "absl/status/status.h"

namespace picket::policy {

struct Value;

// For each call that is denied, by its name or as an alias, the rule: "deny mknodat
// (picket.yaml:9)".
using DeniedCalls = std::map<std::string, std::string>;

absl::Status ReadSyscalls(const Value& section, DeniedCalls& denied);

}  // namespace picket::policy
