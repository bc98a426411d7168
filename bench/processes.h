// What the kernel tells of running processes. One that has ended counts for nothing.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace picket::bench {

// Those of this process.
std::vector<pid_t> Descendants();

double CpuSeconds(const std::vector<pid_t>& processes);

// Their PSS: a page that N processes map counts 1/N for each.
Result<double> ProportionalBytes(const std::vector<pid_t>& processes);

// The folder of this process's cgroup in the v2 hierarchy.
std::optional<std::string> OwnCgroup();

// The number that follows `key` in one of the kernel's files, or 0.
double NumberAfter(const std::string& text, std::string_view key);

}  // namespace picket::bench
