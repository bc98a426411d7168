// What a sandbox may use of the host.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace picket::sandbox {

// What a cgroup's task limit allows on top of the guest's: the threads of the monitor, the gate and
// the sentry.
inline constexpr int64_t kOwnTasks = 16;

// In the terms of OCI's `linux.resources`, which are those of cgroup v1. What is unset stays as it
// is. -1 means no limit.
struct Resources {
  using Number = std::optional<int64_t>;
  // By "MAJOR:MINOR", page size or interface.
  using Table = std::map<std::string, int64_t>;

  Number memory;  // Bytes, as are the next three.
  Number memory_and_swap;
  Number memory_reservation;
  Number tcp_memory;
  Number swappiness;
  bool disable_oom_killer = false;
  // Refuse a `memory` below what is in use, as v1 always does.
  bool check_before_update = false;

  Number pids;  // The guest's tasks. Picket's own come on top.

  Number cpu_quota;  // Microseconds, as are the next four.
  Number cpu_period;
  Number cpu_burst;
  Number realtime_runtime;
  Number realtime_period;
  Number cpu_shares;
  Number cpu_idle;
  std::string cpus;  // Lists such as "0-3,8".
  std::string memory_nodes;

  Number io_weight;
  Table device_weights;
  Table read_bytes;  // A second. In these four, 0 means no limit.
  Table write_bytes;
  Table reads;
  Table writes;

  Table huge_pages;
  Number network_class;
  Table network_priorities;
  Table rdma_handles;
  Table rdma_objects;

  // Files of cgroup v2, and what to write to them after all of the above.
  std::map<std::string, std::string> unified;
};

}  // namespace picket::sandbox
