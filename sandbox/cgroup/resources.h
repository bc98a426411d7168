// What a sandbox may use of the host.
#pragma once

#include <cstdint>
#include <optional>

namespace picket::sandbox {

// What is unset stays as it is. -1 means no limit.
struct Resources {
  std::optional<int64_t> memory;  // Bytes.
  std::optional<int64_t> pids;    // The guest's tasks. Picket's own come on top.
  std::optional<int64_t> cpu_quota;
  std::optional<uint64_t> cpu_period;  // Both in microseconds.
};

}  // namespace picket::sandbox
