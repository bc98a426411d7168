// When a sandbox is made, continued, kept and dropped. The rule: changes to a workspace are never
// dropped unasked, and a sandbox without a name or changes never stays.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sandbox/config.h"
#include "sandbox/grants.h"
#include "sandbox/store.h"

namespace picket::sandbox {

// How many paths of the workspace the sandbox has changed. Its sentry must be gone.
absl::StatusOr<size_t> CountChanges(const StoredSandbox& sandbox);

// The sandbox to run `config` in: a new one, or the named one if it can be continued that way.
absl::StatusOr<StoredSandbox> OpenForRun(const Store& store, const Config& config,
                                         const Grants& grants);

// After a run: keeps the sandbox if it has a name or changes and is not ephemeral, and otherwise
// removes it. Returns the number of changes. One whose changes cannot be counted is kept, and that
// is the error.
absl::StatusOr<size_t> Settle(const Store& store, StoredSandbox sandbox);

// Settles the unnamed sandboxes whose monitor was killed. Returns the names of those that it kept.
std::vector<std::string> SettleAbandoned(const Store& store);

}  // namespace picket::sandbox
