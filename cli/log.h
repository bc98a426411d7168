// `picket log`.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "base/fd.h"

namespace picket::cli {

struct LogOptions {
  std::string name;
  bool json = false;
  bool verify = false;
  bool list = false;  // The logs of sandboxes that have gone.
  std::string file;   // In place of `name`.
};

absl::StatusOr<int> Execute(const LogOptions& options);

// That of `file`, or else of the sandbox `name`. Invalid if the sandbox has none yet.
absl::StatusOr<OwnedFd> OpenAuditLog(const std::string& name, const std::string& file);

}  // namespace picket::cli
