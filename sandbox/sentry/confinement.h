// The wall round the sentry: what is left to it if a guest takes it over.
#pragma once

#include "absl/status/status.h"
#include "platform/filter.h"

namespace picket::sandbox {

// The host calls that the sentry may make. Any other kills it, and the guest with it.
// A container's may also set the set-id bits, which its images and packages are made of.
platform::Filter SentryFilter(bool container);

// Leaves the sentry with only the capabilities that its file work needs. Call it before starting
// threads.
absl::Status DropSentryCapabilities(bool container);

}  // namespace picket::sandbox
