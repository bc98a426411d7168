#include "policy/ceiling.h"

#include <algorithm>

namespace picket::policy {

void PutUnder(Policy ceiling, Policy& policy) {
  if (ceiling.network.stated()) *policy.network.mutable_ceiling() = ceiling.network;
  *policy.commands.mutable_ceiling() = ceiling.commands;
  for (const auto& [name, rule] : ceiling.denied_calls) policy.denied_calls[name] = rule;
  policy.limits = Tighter(policy.limits, ceiling.limits);
  if (const auto most = ceiling.approval_timeout) {
    policy.approval_timeout =
        std::min(policy.approval_timeout.value_or(kDefaultApprovalTimeout), *most);
  }
  policy.ceiling = std::make_shared<const Policy>(std::move(ceiling));
}

}  // namespace picket::policy
