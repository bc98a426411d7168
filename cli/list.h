// `picket ls`.
#pragma once

#include "absl/status/statusor.h"

namespace picket::cli {

struct ListOptions {
  bool json = false;
};

absl::StatusOr<int> Execute(const ListOptions& options);

}  // namespace picket::cli
