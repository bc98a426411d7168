// Carries out the `secrets` section in the monitor.
//
// An injected value is in this plan and in the gate's, and nowhere in the sentry's Spec.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "policy/masker.h"
#include "policy/reader.h"
#include "sandbox/config.h"

namespace picket::wire {
class Process;
class Spec;
}  // namespace picket::wire

namespace picket::sandbox {

struct Injection {
  policy::SecretsSection::Entry entry;
  std::string placeholder;
  std::string value;
};

struct SecretsPlan {
  // Of every exposed and injected value, for all that Picket writes.
  policy::Masker masker;
  Environment variables;  // What the guest gets: values, and placeholders.
  std::vector<Injection> injections;
};

// A value is that of --env, or else the caller's. Warns of one that is missing.
absl::StatusOr<SecretsPlan> PlanSecrets(const policy::Policy& policy, const Config& config,
                                        const Environment& caller);

// Once the command's environment is otherwise complete.
void AddSecrets(const SecretsPlan& plan, const policy::Policy& policy, wire::Spec& spec);

// For a later command of the same sandbox, whose `process` has only the variables that it adds.
// None of them may be one that the policy lists.
absl::Status GuardSecrets(const SecretsPlan& plan, const policy::Policy& policy,
                          wire::Process& process);

// `config` as it may be stored and shown.
Config Masked(Config config, const policy::Masker& masker);

}  // namespace picket::sandbox
