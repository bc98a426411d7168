#include "sandbox/interception.h"

#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "policy/requests.h"
#include "wire/secrets.pb.h"

namespace picket::sandbox {
namespace {

// Naming a host for a secret does not allow it.
absl::Status WarnOfClosedHosts(const SecretsPlan& secrets, const wire::NetworkPolicy& rules) {
  if (secrets.injections.empty()) return absl::OkStatus();
  const policy::NetworkPolicy network = TRY_STATUS(policy::NetworkPolicy::Create(rules));
  for (const Injection& injection : secrets.injections) {
    for (const policy::SecretsSection::Host& host : injection.entry.hosts) {
      const policy::Target& target = host.target;
      if (target.name.starts_with('*') || network.JudgeName(target.name, target.port).allowed)
        continue;
      LogWarning(Cat(injection.entry.source, ": ", injection.entry.name, " is injected for ",
                     target.ToString(), ", which network.allow does not allow"));
    }
  }
  return absl::OkStatus();
}

void Write(const Injection& injection, wire::Interception::Injection& out) {
  out.set_name(injection.entry.name);
  out.set_placeholder(injection.placeholder);
  out.set_value(injection.value);
  for (const policy::SecretsSection::Host& host : injection.entry.hosts) {
    wire::Interception::Injection::Host& written = *out.add_hosts();
    written.set_target(host.target.ToString());
    written.set_plain(host.plain);
  }
}

absl::Status NotForContainers(std::string_view key) {
  return absl::InvalidArgumentError(Cat(key, " is not implemented for containers"));
}

}  // namespace

absl::Status PlanInterception(const SecretsPlan& secrets, const HostSettings& host, Mode mode,
                              NetworkPlan& plan) {
  wire::NetworkPolicy rules;
  if (plan.gate && !rules.ParseFromString(plan.gate->spec.policy())) {
    return absl::InternalError("the gate's policy is malformed");
  }
  TRY_STATUS(WarnOfClosedHosts(secrets, rules));
  if (!plan.gate) return absl::OkStatus();

  const policy::RequestPolicy requests = TRY_STATUS(policy::RequestPolicy::Create(rules));
  for (const std::string& warning : requests.Warnings()) LogWarning(warning);
  std::vector<std::string> files(rules.ca_files().begin(), rules.ca_files().end());
  files.insert(files.end(), rules.ceiling().ca_files().begin(), rules.ceiling().ca_files().end());
  const std::string extra = TRY_STATUS(ReadCaFiles(files, mode, host.grants));

  const bool intercepts = !secrets.injections.empty() || !requests.LimitedNames().empty();
  if (intercepts || !extra.empty()) plan.gate->trust = PlanTrust(extra, host.grants);
  if (!intercepts) return absl::OkStatus();
  wire::Interception interception;
  for (const Injection& injection : secrets.injections)
    Write(injection, *interception.add_injections());
  interception.set_roots(HostRoots(host.environment, host.grants) + extra);
  plan.gate->spec.set_interception(interception.SerializeAsString());
  return absl::OkStatus();
}

absl::Status RequireNoInterception(const policy::Policy& policy) {
  for (const auto* entries :
       {&policy.secrets.expose, &policy.secrets.inject, &policy.secrets.deny}) {
    if (!entries->empty()) return NotForContainers(entries->front().source + ": 'secrets'");
  }
  for (const auto* rules : {&policy.network.allow(), &policy.network.deny_requests()}) {
    for (const wire::NetworkPolicy::Rule& rule : *rules) {
      if (!rule.methods().empty()) return NotForContainers(rule.source() + ": 'methods'");
      if (!rule.paths().empty()) return NotForContainers(rule.source() + ": 'paths'");
    }
  }
  if (!policy.network.ca_files().empty()) return NotForContainers("the policy's 'ca_files'");
  return absl::OkStatus();
}

}  // namespace picket::sandbox
