// `picket pause`, `resume`, `stop`, `reset` and `gc`, and `picket serve`.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace picket::cli {

struct ControlOptions {
  enum class Action { kPause, kResume, kStop, kReset };
  Action action{};
  std::vector<std::string> names;
};

struct CollectOptions {
  std::optional<std::chrono::nanoseconds> older_than;
  bool json = false;
};

struct ServeOptions {
  std::string listen;
  std::string config;
  std::string new_key;  // These two name a tenant.
  std::string drop_keys;
};

absl::StatusOr<int> Execute(const ControlOptions& options);
absl::StatusOr<int> Execute(const CollectOptions& options);
absl::StatusOr<int> Execute(const ServeOptions& options);

}  // namespace picket::cli
