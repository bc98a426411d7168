// Each engine's configuration with a runtime "picket" in it, which runs `program`.
//
// These only compute. Text that already has that runtime comes back unchanged, and text that cannot
// take it without loss is an error.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace picket::cli {

struct Merged {
  std::string text;
  std::vector<std::string> warnings;
};

absl::StatusOr<Merged> MergeDocker(const std::string& text, const std::string& program);
absl::StatusOr<Merged> MergeContainerd(const std::string& text, const std::string& program);
absl::StatusOr<Merged> MergePodman(const std::string& text, const std::string& program);

}  // namespace picket::cli
