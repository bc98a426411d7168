// The administrator's policy. No option or variable moves it.
#pragma once

#include "absl/status/status.h"
#include "policy/reader.h"

namespace picket::sandbox {

inline constexpr const char* kCeilingFolder = "/etc/picket";
inline constexpr const char* kCeilingFile = "/etc/picket/policy.yaml";

// Puts `policy` under the ceiling, if there is one. One that cannot be read or trusted is an error.
absl::Status LoadCeiling(policy::Policy& policy);

}  // namespace picket::sandbox
