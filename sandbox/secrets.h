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

// `config` as it may be stored and shown.
Config Masked(Config config, const policy::Masker& masker);

}  // namespace picket::sandbox
