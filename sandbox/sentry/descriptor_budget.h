// How the sentry divides its hard limit on open files. docs/limits.md has the same figures.
#pragma once

#include <algorithm>
#include <cstddef>

namespace picket::sandbox {

struct DescriptorBudget {
  size_t soft_limit = 0;  // The rest is for Picket's own in flight: see HoldSoftFileLimit.
  size_t channels = 0;    // The network stack's.
  size_t handles = 0;     // What the view keeps open for speed.
};

// The view gives way, to leave a quarter for all else.
inline DescriptorBudget DivideDescriptors(size_t hard_limit) {
  const size_t quarter = hard_limit / 4;
  const size_t soft_limit =
      hard_limit - std::min(quarter, std::clamp<size_t>(hard_limit / 8, 512, 4096));
  const size_t channels = 2 * std::clamp<size_t>(quarter, 16, 4096);
  const size_t left = soft_limit - std::min(soft_limit, channels + quarter);
  return {soft_limit, channels, std::clamp<size_t>(std::max(left, hard_limit / 16), 16, 4096)};
}

}  // namespace picket::sandbox
