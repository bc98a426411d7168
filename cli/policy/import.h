// Turns sandbox-runtime's JSON and Codex's TOML into a policy. Each setting either carries over or
// gets a note, which says whether the policy allows more or less for it.
#pragma once

#include "absl/status/statusor.h"
#include "cli/policy/settings.h"
#include "policy/command_pattern.h"
#include "policy/draft.h"

namespace picket::cli {

absl::StatusOr<policy::Draft> Import(Settings settings, const policy::Places& places);

}  // namespace picket::cli
