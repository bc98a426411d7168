// The policy's `artifacts` section: what a review bundle is to hold. Pure.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace picket::policy {

struct Value;

struct Artifacts {
  // Files, folders and globs, relative to the workspace and normalised. `git diff` and
  // `command-log.jsonl` are not among them, since every bundle has those.
  std::vector<std::string> paths;
};

absl::Status ReadArtifacts(const Value& section, Artifacts& artifacts);

// Whether an entry of `paths` names the file at `path`, or a folder that holds it.
bool Captures(const std::string& entry, const std::string& path);

}  // namespace picket::policy
