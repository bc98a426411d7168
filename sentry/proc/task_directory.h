#pragma once

#include <sys/types.h>

#include <string_view>
#include <vector>

#include "fs/synthetic.h"

namespace picket::sentry {

class Kernel;

// /proc/NAME, if NAME is a task's number in the guest.
Result<fs::NodePtr> LookupProcess(Kernel& kernel, const fs::SyntheticFs& proc,
                                  std::string_view name);

// The guest's processes, zombies included, by the numbers that it knows them by.
Result<std::vector<int>> ListProcesses(Kernel& kernel);

}  // namespace picket::sentry
