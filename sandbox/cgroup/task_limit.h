// The exact part of a container's limit on tasks: see wire/task_limit.h.
#pragma once

#include <optional>

#include "sandbox/cgroup/cgroup.h"

namespace picket::sandbox {

// The guest's share of pids.max, if that is limited.
std::optional<int64_t> GuestTaskLimit(const Cgroup& cgroup);

// Brings the RLIMIT_NPROC of the guest's processes in line with a limit that was `before`.
void FollowTaskLimit(const Cgroup& cgroup, std::optional<int64_t> before);

}  // namespace picket::sandbox
