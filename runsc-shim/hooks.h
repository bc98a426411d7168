// A bundle's hooks. They are the administrator's programs, and run with the caller's powers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "runsc-shim/bundle/bundle.h"

namespace picket::oci {

// Gives it `state` on its standard input. `kind` is for errors, which include what it printed.
absl::Status RunHook(std::string_view kind, const Hook& hook, const std::string& state);

// In order, up to the first that fails.
absl::Status RunHooks(std::string_view kind, const std::vector<Hook>& hooks,
                      const std::string& state);

// The verdict on a hook that has been waited for. `output` is a file. No status means a timeout.
absl::Status HookOutcome(std::string_view kind, const Hook& hook, std::optional<int> wait_status,
                         int output);

// For poll.
int TimeoutOf(const Hook& hook);

}  // namespace picket::oci
