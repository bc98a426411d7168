#include "sandbox/command_rules.h"

#include <cerrno>

#include "policy/commands.h"
#include "policy/network.h"

namespace picket::sandbox {

void AddCommandRules(const policy::Policy& policy, wire::Spec& spec) {
  if (policy::RulesOnCommands(policy.commands)) {
    spec.set_commands(policy.commands.SerializeAsString());
  }
  if (policy.denied_calls.empty()) return;
  wire::SeccompProfile::Rule& profile = *spec.mutable_seccomp()->add_rules();
  profile.mutable_action()->set_kind(wire::SeccompProfile::Action::FAIL);
  profile.mutable_action()->set_error(EPERM);
  for (const auto& [name, rule] : policy.denied_calls) {
    profile.add_names(name);
    wire::DeniedCall& denied = *spec.add_denied_calls();
    denied.set_name(name);
    denied.set_rule(rule);
  }
}

std::optional<std::chrono::nanoseconds> ApprovalTimeout(const policy::Policy& policy) {
  if (!policy::MayAsk(policy.commands) && !policy::MayAsk(policy.network)) return std::nullopt;
  return policy.approval_timeout.value_or(policy::kDefaultApprovalTimeout);
}

}  // namespace picket::sandbox
