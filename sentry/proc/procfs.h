// /proc and /sys. They show the sandbox and the hardware, and no host path, process or address.
#pragma once

#include "fs/synthetic.h"

namespace picket::sentry {

class Kernel;

fs::NodePtr MakeProcfs(Kernel& kernel, const fs::SyntheticFs& proc);
fs::NodePtr MakeSysfs(Kernel& kernel, const fs::SyntheticFs& sys);
// For /sys/fs/cgroup, as a read-only mount of type "cgroup2".
fs::NodePtr MakeCgroupfs(Kernel& kernel, const fs::SyntheticFs& cgroup);

}  // namespace picket::sentry
