// The host's programs and libraries, and the little of /etc that they need.
#pragma once

#include <string>

#include "sandbox/mount_plan.h"

namespace picket::sandbox {

// Adds them read-only, and only as far as every user may read them. `root` is the host's "/".
void AddHostSystem(MountPlan& plan, const std::string& root);

}  // namespace picket::sandbox
