// Whether the process is running out of descriptors.
#pragma once

#include <sys/resource.h>

namespace picket {

// For one that was just opened: the kernel gives out the lowest free number, so a high one says
// that few are left. The limit is read once.
inline bool FewAreFreeAbove(int fd) {
  static const rlim_t kLimit = [] {
    rlimit files{RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &files);
    return files.rlim_cur;
  }();
  return static_cast<rlim_t>(fd) > kLimit / 4 * 3;
}

}  // namespace picket
