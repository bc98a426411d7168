// What a PID namespace would do for a sandbox under Landlock: end all its processes with the
// sentry.
//
// ptrace does so already for those that the sentry traces. The keeper also ends any that a wrong
// table or a sentry in hostile hands has let go, and tells the monitor when the last has gone.
#pragma once

#include "base/result.h"

namespace picket::sandbox {

// Forks. Returns in the child, which is to be the sentry, or if it fails.
Result<> StartKeeper();

}  // namespace picket::sandbox
