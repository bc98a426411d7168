// The keys of the `network` section that concern requests and TLS.
#pragma once

#include "policy/document.h"
#include "wire/policy.pb.h"

namespace picket::policy {

Read MethodsInto(wire::NetworkPolicy::Rule& rule);
Read PathsInto(wire::NetworkPolicy::Rule& rule);
Read CaFilesInto(wire::NetworkPolicy& network);

inline bool IsOnRequests(const wire::NetworkPolicy::Rule& rule) {
  return !rule.methods().empty() || !rule.paths().empty();
}

// For a rule that has been read from `value`.
absl::Status CheckRequestRule(const Value& value, const wire::NetworkPolicy::Rule& rule);

}  // namespace picket::policy
