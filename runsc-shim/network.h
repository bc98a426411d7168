// A container's network, and the policy that is chosen for it.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "policy/reader.h"
#include "runsc-shim/bundle/bundle.h"
#include "sandbox/network.h"

namespace picket::oci {

// The administrator's settings, from `picket-oci`'s global flags.
struct PolicyChoice {
  std::string directory = "/etc/picket/policies";
  std::string name;  // If not empty, the policy of every container.
};

// Nothing if neither the annotation nor the choice names one.
absl::StatusOr<std::optional<policy::Policy>> LoadPolicy(const Bundle& bundle,
                                                         const PolicyChoice& choice);

// For the monitor, once it is in the container's network namespace and the hooks have set that up.
// It still sees the host's files. Without a policy the network is open, and nothing is audited.
// `spec` is the bundle's, to be given to Launch afterwards.
//
// With a policy, call AuditLog::Prepare before changing root. The plan expects the monitor's
// working directory to be a procfs that shows it, from before the guest runs.
absl::StatusOr<sandbox::GatePlan> PlanNetwork(const Bundle& bundle,
                                              const std::optional<policy::Policy>& policy,
                                              wire::Spec& spec);

}  // namespace picket::oci
