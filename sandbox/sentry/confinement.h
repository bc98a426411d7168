// The wall round the sentry: what is left to it if a guest takes it over.
#pragma once

#include "absl/status/status.h"
#include "platform/filter.h"

namespace picket::sandbox {

// The host calls that the sentry may make. Any other kills it, and the guest with it.
platform::Filter SentryFilter();

// Leaves the sentry with only the capabilities that its file work needs, under `filter`, which is
// SentryFilter compiled. Call it before starting threads.
absl::Status ConfineSentry(const platform::FilterProgram& filter);

}  // namespace picket::sandbox
