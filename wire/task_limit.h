// How a container's limit on tasks is kept exact.
//
// pids.max is the guest's limit plus room for Picket's own threads, and the guest can take what
// they leave of that room. So a small limit is also the soft RLIMIT_NPROC of each guest process,
// which counts only the tasks of the guest's user namespace. A large one is not: the difference
// does not matter there, and some servers refuse to start under a low `ulimit -u`.
//
// The sentry sets it for each process that it starts, and `update` for those that are running.
#pragma once

#include <sys/resource.h>

#include <cstdint>
#include <optional>

namespace picket::wire {

// The guest's user namespace also holds the spawner, or `picket run`'s process 1.
inline constexpr rlim_t kUncountedTasks = 1;

inline rlim_t SoftTaskLimit(std::optional<int64_t> tasks) {
  return tasks && *tasks < 1024 ? *tasks + kUncountedTasks : RLIM_INFINITY;
}

}  // namespace picket::wire
