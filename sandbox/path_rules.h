// A run's path rules: the policy's and the ceiling's, tied to the places where the guest sees
// things, with those that Picket adds by itself.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "policy/paths.h"
#include "policy/reader.h"
#include "sandbox/accounts.h"
#include "sandbox/grants.h"
#include "sandbox/store.h"

namespace picket::wire {
class Spec;
}

namespace picket::sandbox {

struct PathSources {
  const policy::Policy& policy;
  const std::optional<std::string>& policy_file;
  const Config& config;
  const Grants& grants;
  const Caller& caller;
};

// Completes `spec`, which has its mounts, and stores the review paths with the sandbox. Warns of
// rules that match nothing.
absl::Status AddPathRules(const PathSources& sources, StoredSandbox& stored, wire::Spec& spec);

// Those of all its runs, and the workspace's controls (host_controls.h) as they are now.
absl::StatusOr<policy::ReviewPaths> ReviewPathsOf(const StoredSandbox& stored);

}  // namespace picket::sandbox
