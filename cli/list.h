// `picket ls` and `picket show`.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace picket::cli {

struct ListOptions {
  bool json = false;
};

struct ShowOptions {
  std::string name;
  bool json = false;
};

absl::StatusOr<int> Execute(const ListOptions& options);
absl::StatusOr<int> Execute(const ShowOptions& options);

}  // namespace picket::cli
