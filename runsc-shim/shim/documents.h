// The JSON that the shim reads. Only documents.cc includes the library, which is slow to compile.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace picket::shim {

// What the shim needs of config.json. Checking the rest is picket-oci's job.
struct BundleFacts {
  std::string sandbox_id;  // The first container of its pod; empty outside Kubernetes.
  std::string cgroups_path;
};
absl::StatusOr<BundleFacts> ReadBundleFacts(const std::string& bundle);

struct LogEntry {
  std::string level;
  std::string message;
};
// What `--log-format json` writes. Skips lines that are anything else.
std::vector<LogEntry> ParseLog(std::string_view text);

// What `ps --format json` prints.
absl::StatusOr<std::vector<pid_t>> ParsePids(std::string_view text);

}  // namespace picket::shim
