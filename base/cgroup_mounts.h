// The cgroup file systems in a mount table.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace picket {

struct CgroupMount {
  bool unified = false;              // It is v2.
  std::vector<std::string> options;  // A v1's controllers are among them.
  std::string point;
  std::string root;  // The cgroup that it shows: empty, or "/a/b".

  // As /proc/PID/cgroup names them: "" is v2.
  bool Serves(std::string_view controller) const;
};

// The text of /proc/self/mountinfo.
absl::StatusOr<std::string> ReadMountTable();
// The last mounted comes first, since it may cover an earlier one.
std::vector<CgroupMount> CgroupMountsIn(std::string_view table);

}  // namespace picket
