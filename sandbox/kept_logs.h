// The audit logs that have outlived their sandboxes, as STATE/logs/NAME@TIME.jsonl.
//
// The oldest go when there are too many, or they are too large together. So that this does not slow
// every run, it is looked into once a minute, and whenever a large log is added.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace picket::sandbox {

struct KeptLog {
  std::string name;  // The sandbox's.
  std::string time;  // When it was moved here, as in 20300131T120000.000000Z.
  std::string path;
  uint64_t size = 0;
};

class KeptLogs {
 public:
  static constexpr size_t kMaxLogs = 1000;
  static constexpr uint64_t kMaxBytes = uint64_t{1} << 30;

  explicit KeptLogs(std::string_view state_directory);

  // Moves the file at `path` here, if it is there and has at least `least_size` bytes.
  Result<> Keep(const std::string& path, std::string_view name, uint64_t least_size = 1) const;
  // The oldest first.
  std::vector<KeptLog> List() const;
  // Leaves the newest, however large.
  void Prune(size_t max_logs = kMaxLogs, uint64_t max_bytes = kMaxBytes) const;

 private:
  bool IsPruningDue() const;

  std::string folder_;
};

}  // namespace picket::sandbox
