// `picket run`.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "policy/limits.h"
#include "sandbox/config.h"

namespace picket::cli {

struct RunOptions {
  sandbox::Config config;
  std::optional<sandbox::Mode> mode;        // With the policy's, it decides that of `config`.
  std::optional<sandbox::Share> workspace;  // Likewise, with the snapshot's.
  std::optional<std::string> from;
  std::optional<std::string> image;
  std::optional<std::string> policy_file;
  policy::Limits limits;
  std::optional<std::string> trace;  // A file, or "-" for standard error.
  std::optional<std::string> bundle;
  std::optional<std::string> task;  // Its text, or "@FILE".
};

absl::StatusOr<int> Execute(const RunOptions& given);

}  // namespace picket::cli
