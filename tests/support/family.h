// The processes that a test has started, directly or not: finding, measuring and killing them.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "base/fd.h"

namespace picket::test {

// Goes on naming the same process, whatever becomes of its number and its parent.
struct Relative {
  pid_t pid = 0;
  std::string name;  // As in /proc/PID/comm.
  OwnedFd handle;

  void Kill() const;
  bool HasEnded() const;
};

// Those of this process's descendants that are `root` or beneath it, parents first.
std::vector<Relative> FamilyOf(pid_t root);
// Throws if that monitor has none.
pid_t SentryOf(pid_t monitor);

// While one exists, orphans become this process's children, so that none can be overlooked.
class Reaper {
 public:
  Reaper();
  Reaper(const Reaper&) = delete;
  Reaper& operator=(const Reaper&) = delete;
  // Kills what is left.
  ~Reaper();

  // Waits for every descendant to end, and names those that have not after 30 seconds. It reaps
  // them, so finish each Process first.
  std::vector<std::string> Survivors() const;
};

struct Footprint {
  int64_t kibibytes = 0;  // Of its own memory, resident or swapped: not of mapped files.
  int64_t descriptors = 0;
  int64_t threads = 0;
};

Footprint FootprintOf(pid_t pid);

}  // namespace picket::test
