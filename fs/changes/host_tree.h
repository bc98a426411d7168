// The host folder under a layer, reached without following any symlink.
//
// A path here is relative to that folder, normalised, and empty for the folder itself.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "base/result.h"
#include "fs/stamp.h"

namespace picket::fs::changes {

std::string JoinPath(std::string_view directory, std::string_view name);
std::string_view ParentOf(std::string_view path);
std::string_view NameOf(std::string_view path);
// For people: "." for the folder itself.
std::string Shown(std::string_view path);

struct HostFile {
  Stamp stamp;
  uint32_t links = 0;
  uid_t uid = 0;
  gid_t gid = 0;
};

class HostTree {
 public:
  // `masked` are absolute paths that the guest was not shown. They count as missing.
  static absl::StatusOr<HostTree> Open(const std::string& path,
                                       const std::vector<std::string>& masked = {});

  bool IsMasked(std::string_view path) const;

  // ELOOP if any component is a symlink.
  Result<OwnedFd> OpenPath(std::string_view path, int flags) const;
  // Nothing if it is missing, or if anything on the way is not a directory.
  absl::StatusOr<std::optional<HostFile>> Stat(std::string_view path) const;
  // Likewise empty.
  absl::StatusOr<std::vector<std::string>> List(std::string_view path) const;
  // A regular file, or a file in memory that holds a symlink's target. `mode` tells which.
  absl::StatusOr<OwnedFd> OpenContent(std::string_view path, mode_t mode) const;

 private:
  HostTree() = default;
  Result<OwnedFd> OpenRegularOrLink(std::string_view path, mode_t mode) const;

  OwnedFd root_;
  std::vector<std::string> masked_;
};

}  // namespace picket::fs::changes
