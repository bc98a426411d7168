#pragma once

#include <sys/types.h>

#include <vector>

namespace picket {

// By the host's /proc, as far as they stand still, and at most 65,536. Parents come first.
std::vector<pid_t> DescendantsOf(pid_t root);

}  // namespace picket
