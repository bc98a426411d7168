// `picket exec`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "policy/limits.h"
#include "sandbox/config.h"

namespace picket::cli {

struct ExecOptions {
  std::string name;
  std::vector<std::string> command;
  sandbox::Environment environment;
  std::optional<sandbox::UserIds> user;
  std::string directory;
  policy::Limits limits;  // On time and output.
  bool terminal = false;  // Even if our own streams are none.
  bool detach = false;
};

absl::StatusOr<int> Execute(const ExecOptions& options);

}  // namespace picket::cli
