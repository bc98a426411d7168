// The folder that a review bundle is written into.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/fd.h"

namespace picket::sandbox {

// Files are only ever made new, beneath a descriptor that was opened before the guest ran, and
// through no symlink.
class BundleFolder {
 public:
  // Makes it, with its parents, if it is missing. It must be empty. Until Claim it holds a
  // placeholder, so that a guest's `git clean` cannot remove it.
  static absl::StatusOr<BundleFolder> Open(const std::string& path);

  const std::string& path() const { return path_; }  // Absolute, without symlinks.
  // After the run. Fails unless its path still leads to it, and nothing has been put in it.
  absl::Status Claim() const;

  // `name` may have slashes, and may be hostile.
  absl::StatusOr<OwnedFd> Create(std::string_view name) const;
  absl::Status Write(std::string_view name, std::string_view content) const;

 private:
  BundleFolder(std::string path, OwnedFd folder)
      : path_(std::move(path)), folder_(std::move(folder)) {}

  Result<OwnedFd> CreateFile(std::string_view name) const;

  std::string path_;
  OwnedFd folder_;
};

// Writes to one of a bundle's files.
absl::Status Append(const OwnedFd& file, std::string_view bytes);

}  // namespace picket::sandbox
