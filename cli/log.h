// `picket log`.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace picket::cli {

struct LogOptions {
  std::string name;
  bool json = false;
};

absl::StatusOr<int> Execute(const LogOptions& options);

}  // namespace picket::cli
