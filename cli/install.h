// `picket install`: makes Picket known to a container engine.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace picket::cli {

struct InstallOptions {
  std::string engine;
  std::string config;  // In place of the engine's usual file.
  bool dry_run = false;
};

// Changes one file, in one step, or nothing. It restarts nothing.
absl::StatusOr<int> Execute(const InstallOptions& options);

}  // namespace picket::cli
