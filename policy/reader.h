// The policy file: YAML or JSON, in UTF-8, UTF-16 or UTF-32. Pure.
//
// Nothing in a file is ignored: what this version does not know is an error.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "policy/artifacts.h"
#include "policy/limits.h"
#include "policy/secrets.h"
#include "policy/syscalls.h"
#include "policy/workspace.h"
#include "wire/commands.pb.h"
#include "wire/policy.pb.h"

namespace picket::policy {

inline constexpr std::chrono::nanoseconds kDefaultApprovalTimeout = std::chrono::minutes(5);

// A member for each section.
struct Policy {
  // The administrator's, if there is one. Whatever it refuses stays refused.
  std::shared_ptr<const Policy> ceiling;
  // The file as it was read, if there was one.
  std::optional<std::string> text;
  Artifacts artifacts;
  Workspace workspace;

  wire::CommandPolicy commands;
  DeniedCalls denied_calls;
  std::optional<std::chrono::nanoseconds> approval_timeout;

  // Its `unix_sockets` are as written, and so may be relative.
  wire::NetworkPolicy network;
  Limits limits;
  SecretsSection secrets;
};

// Errors start with "`file_name`:LINE: ".
absl::StatusOr<Policy> ReadPolicy(std::string text, std::string_view file_name);

}  // namespace picket::policy
