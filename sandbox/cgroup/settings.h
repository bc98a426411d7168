// Turns Resources into writes to cgroup files, for whichever version has each controller.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sandbox/cgroup/hierarchy.h"
#include "sandbox/cgroup/resources.h"

namespace picket::sandbox {

struct Setting {
  std::string field;  // Of `linux.resources`.
  const CgroupDirectory* directory = nullptr;
  std::string file;
  std::string value;
  // A kernel without the file already behaves so.
  bool optional = false;
  // For a kernel without the file.
  std::string other_file;
  std::string other_value;
};

// Changes nothing. Reads the present value where v2 joins one that is given to one that is not.
absl::StatusOr<std::vector<Setting>> PlanSettings(const Resources& resources,
                                                  const std::vector<CgroupDirectory>& directories);
absl::Status ApplySettings(const std::vector<Setting>& settings);

}  // namespace picket::sandbox
