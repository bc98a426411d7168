// `picket diff`.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace picket::cli {

struct DiffOptions {
  std::string name;
  std::vector<std::string> paths;
  bool stat = false;
  bool json = false;
};

absl::StatusOr<int> Execute(const DiffOptions& options);

}  // namespace picket::cli
