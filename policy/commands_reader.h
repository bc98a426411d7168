// The policy file's sections `commands` and `approvals`.
#pragma once

#include "absl/status/status.h"
#include "policy/document.h"
#include "policy/reader.h"

namespace picket::policy {

absl::Status ReadCommands(const Value& section, Policy& policy);
absl::Status ReadApprovals(const Value& section, Policy& policy);

}  // namespace picket::policy
