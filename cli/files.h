// `picket cp`, `snapshot` and `snapshots`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace picket::cli {

struct CopyOptions {
  std::string from;  // One of the two is NAME:PATH.
  std::string to;
};

struct SnapshotOptions {
  std::string sandbox;
  std::string name;
  std::optional<int64_t> max_size;
};

struct SnapshotsOptions {
  enum class Action { kList, kRemove, kExport, kImport };
  Action action{};
  std::string name;
  std::string file;
  bool json = false;
};

absl::StatusOr<int> Execute(const CopyOptions& options);
absl::StatusOr<int> Execute(const SnapshotOptions& options);
absl::StatusOr<int> Execute(const SnapshotsOptions& options);

}  // namespace picket::cli
