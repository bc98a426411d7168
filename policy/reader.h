// The policy file: YAML or JSON, in UTF-8, UTF-16 or UTF-32. Pure.
//
// Nothing in a file is ignored: what this version cannot enforce is an error.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "policy/limits.h"
#include "wire/policy.pb.h"

namespace picket::policy {

// A member for each section.
struct Policy {
  // Its `unix_sockets` are as written, and so may be relative.
  wire::NetworkPolicy network;
  Limits limits;
};

// Errors start with "`file_name`:LINE: ".
absl::StatusOr<Policy> ReadPolicy(std::string text, std::string_view file_name);

}  // namespace picket::policy
