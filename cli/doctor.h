// `picket doctor`.
#pragma once

#include "absl/status/statusor.h"

namespace picket::cli {

struct DoctorOptions {
  bool json = false;
};

// Exits with 1 if a check failed. A warning is not a failure.
absl::StatusOr<int> Execute(const DoctorOptions& options);

}  // namespace picket::cli
