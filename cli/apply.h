// `picket apply`.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace picket::cli {

struct ApplyOptions {
  std::string name;
  std::vector<std::string> paths;
  bool force = false;
};

absl::StatusOr<int> Execute(const ApplyOptions& options);

}  // namespace picket::cli
