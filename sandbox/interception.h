// Adds to a gate's plan the hosts whose requests it is to read: those with rules on requests, and
// those for which a secret is injected.
#pragma once

#include "absl/status/status.h"
#include "policy/reader.h"
#include "sandbox/network.h"
#include "sandbox/secrets.h"

namespace picket::sandbox {

// Leaves the plan alone if there are none, and no `ca_files`.
absl::Status PlanInterception(const SecretsPlan& secrets, const HostSettings& host, Mode mode,
                              NetworkPlan& plan);

// For a container: an error that names the key, if `policy` has `secrets`, `ca_files` or a rule on
// requests.
absl::Status RequireNoInterception(const policy::Policy& policy);

}  // namespace picket::sandbox
