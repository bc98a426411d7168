// System calls for the loader, which has no libc. A failure is a negated errno.
#pragma once

#include <array>

extern "C" long Syscall(long number, long a, long b, long c, long d, long e, long f);

namespace picket::platform::loader {

template <typename... Words>
long Sys(long number, Words... arguments) {
  const std::array<long, 6> all = {(long)arguments...};  // NOLINT(google-readability-casting)
  return Syscall(number, all[0], all[1], all[2], all[3], all[4], all[5]);
}

}  // namespace picket::platform::loader
