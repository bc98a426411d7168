// `--stats`.
#pragma once

#include <string>
#include <vector>

#include "sandbox/outcome.h"

namespace picket::cli {

// A table with the most costly call first, and a total.
std::string FormatStats(std::vector<sandbox::CallStats> stats);

}  // namespace picket::cli
