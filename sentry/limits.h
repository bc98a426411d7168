// The sandbox's limits and use, read from its cgroup at each call, in cgroup v2's terms whichever
// version the host has.
//
// The sentry holds single files, open for reading, and no directory. Their mounts turn read-only
// when it leaves the host's root, so it cannot reopen them to write.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"

namespace picket::wire {
class Limits;
}

namespace picket::sentry {

class Limits {
 public:
  using Number = std::optional<int64_t>;  // For a limit, unset means none.
  using Counters = std::map<std::string, int64_t>;

  // Before the sentry is confined.
  static Limits Open(const wire::Limits& limits);

  // False if nothing is limited, and nothing can come to be.
  bool any() const { return !files_.empty() || fixed_tasks_.has_value(); }

  // In bytes.
  Number Memory() const { return First("memory.max", "memory.limit_in_bytes"); }
  Number MemoryHigh() const { return First("memory.high"); }
  Number MemoryLow() const { return First("memory.low", "memory.soft_limit_in_bytes"); }
  Number MemoryUsed() const { return First("memory.current", "memory.usage_in_bytes"); }
  Number MemoryPeak() const { return First("memory.peak", "memory.max_usage_in_bytes"); }
  Number Swap() const;
  Number SwapUsed() const;
  Counters MemoryCounters() const;
  Counters MemoryEvents() const;

  // In microseconds.
  Number CpuQuota() const { return First("cpu.max", "cpu.cfs_quota_us"); }
  int64_t CpuPeriod() const;
  int64_t CpuWeight() const;
  Counters CpuCounters() const;
  // The quota in whole CPUs, rounded up.
  std::optional<size_t> CpuCount() const;
  // A list such as "0-3". Empty if the cgroup does not say.
  std::string Cpuset() const;

  // Without Picket's own.
  Number Tasks() const;
  // It is not the cgroup's, so the sentry must enforce it.
  Number fixed_tasks() const { return fixed_tasks_; }

 private:
  // Empty if the host lacks the file.
  std::string Read(std::string_view file) const;
  // The first word of the file that the host has.
  Number First(std::string_view file, std::string_view otherwise = {}) const;
  Counters Table(std::string_view file) const;
  bool Has(std::string_view file) const { return files_.contains(file); }

  std::map<std::string, OwnedFd, std::less<>> files_;
  int64_t own_tasks_ = 0;
  Number fixed_tasks_;
};

}  // namespace picket::sentry
