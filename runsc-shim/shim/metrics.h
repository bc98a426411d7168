#pragma once

#include "absl/status/statusor.h"
#include "runsc-shim/shim/cgroup.h"
#include "runsc-shim/shim/task.pb.h"

namespace picket::shim {

// What the cgroup has used, in containerd's message for its version.
absl::StatusOr<api::Any> ReadMetrics(const CgroupFiles& cgroup);

}  // namespace picket::shim
