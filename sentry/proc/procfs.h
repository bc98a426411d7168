// /proc and /sys. They show the sandbox and the hardware, and no host path, process or address.
#pragma once

#include "fs/synthetic.h"

namespace picket::sentry {

class Kernel;

fs::NodePtr MakeProcfs(Kernel& kernel, const fs::SyntheticFs& proc);
fs::NodePtr MakeSysfs(Kernel& kernel, const fs::SyntheticFs& sys);

}  // namespace picket::sentry
