// `picket log`.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace picket::cli {

struct LogOptions {
  std::string name;
  bool json = false;
  bool verify = false;
  bool list = false;  // The logs of sandboxes that have gone.
  std::string file;   // In place of `name`.
};

absl::StatusOr<int> Execute(const LogOptions& options);

}  // namespace picket::cli
