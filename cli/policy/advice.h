// What in a valid policy is unwise, or will not hold.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "policy/command_pattern.h"
#include "policy/reader.h"

namespace picket::cli {

struct Warning {
  std::string kind;   // As docs/policy-tools.md lists them.
  std::string place;  // "FILE:LINE", or "" for the policy as a whole.
  std::string message;
};

// For a run in `places.workspace`, with the caller's PATH. `file` is where `policy` came from.
absl::StatusOr<std::vector<Warning>> Advise(const policy::Policy& policy, const std::string& file,
                                            const policy::Places& places);

}  // namespace picket::cli
