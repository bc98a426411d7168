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

// The numbers in a folder of the guest's real procfs.
Result<std::vector<std::string>> ListNumbers(Kernel& kernel, const std::string& folder);

}  // namespace picket::sentry
