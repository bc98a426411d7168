// The part of a sandbox's limits that is set on its processes.
#pragma once

#include "base/result.h"
#include "sentry/task.h"
#include "wire/process.pb.h"

namespace picket::sandbox {

// For a process that no guest has forked, before it runs. Its children inherit the result.
Result<> ImposeLimits(const sentry::Task& task);

// Keeps the rlimits that a container's process asks for from undoing that.
void ClampLimits(const sentry::Task& task, wire::Process& process);

}  // namespace picket::sandbox
