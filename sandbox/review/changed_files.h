// The files that a run changed in its workspace, whether in a layer or in the folder itself.
//
// Names and contents are hostile. Nothing here follows a symlink, and the guest must be gone.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "fs/changes/host_tree.h"
#include "sandbox/store.h"

namespace picket::sandbox {

// A larger file cannot be read.
inline constexpr uint64_t kMaxReviewedFile = uint64_t{64} << 20;

// A regular file or a symlink, before or after or both.
struct ChangedFile {
  // The content, or a symlink's target. Empty where the mode is 0.
  using Reader = std::function<absl::StatusOr<std::string>()>;

  std::string path;  // Relative to the workspace.
  mode_t old_mode = 0;
  mode_t new_mode = 0;
  Reader read_old;
  Reader read_new;
};

struct ChangedFiles {
  std::vector<ChangedFile> files;
  std::vector<std::string> problems;  // What could not be looked at.
};

absl::StatusOr<ChangedFiles> ChangesInLayer(const StoredSandbox& sandbox, const std::string& state);

// A copy of a workspace from before a run that writes to it. Leaves out .git.
class Baseline {
 public:
  // Copies into a file without a name in `state`. With `only`, just those paths.
  static absl::StatusOr<std::unique_ptr<Baseline>> Take(const std::string& workspace,
                                                        const std::string& state,
                                                        std::span<const std::string_view> only);

  // They are read through this object.
  ChangedFiles Changes() const;

 private:
  struct Copy {
    fs::Stamp stamp;
    absl::StatusOr<uint64_t> offset;  // Or why there is no copy.
    uint64_t size = 0;
  };

  Baseline(fs::changes::HostTree tree, std::span<const std::string_view> only)
      : tree_(std::move(tree)), only_(only.begin(), only.end()) {}

  std::map<std::string, fs::Stamp> Survey(std::vector<std::string>& problems) const;
  absl::StatusOr<std::string> ReadNow(const std::string& path, mode_t mode) const;
  absl::StatusOr<std::string> ReadCopy(const std::string& path) const;
  bool IsUnchanged(const std::string& path, const fs::Stamp& now) const;

  fs::changes::HostTree tree_;
  std::vector<std::string> only_;
  OwnedFd pack_;
  std::map<std::string, Copy> copies_;
};

}  // namespace picket::sandbox
