// Passes the policy's sections `commands`, `syscalls` and `approvals` on to those who enforce them.
#pragma once

#include <chrono>
#include <optional>

#include "policy/reader.h"
#include "wire/control.pb.h"

namespace picket::sandbox {

void AddCommandRules(const policy::Policy& policy, wire::Spec& spec);

// How long a request for approval waits. Nothing if the policy never asks.
std::optional<std::chrono::nanoseconds> ApprovalTimeout(const policy::Policy& policy);

}  // namespace picket::sandbox
