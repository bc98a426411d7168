// `picket rm`.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace picket::cli {

struct RemoveOptions {
  std::vector<std::string> names;
  bool force = false;  // Also one that is up.
};

// Goes on to the other names when one cannot be removed.
absl::StatusOr<int> Execute(const RemoveOptions& options);

}  // namespace picket::cli
