#include "fs/changes/changes.h"

#include <fcntl.h>

#include <algorithm>

#include "base/status.h"
#include "base/strings.h"

namespace picket::fs::changes {

absl::StatusOr<size_t> CountChanges(OwnedFd layer_directory, const std::string& workspace) {
  const Workspace opened =
      TRY_STATUS(Workspace::Open(std::move(layer_directory), Layer::Access::kRead, workspace));
  const Comparison comparison = TRY_STATUS(Compare(opened));
  return std::ranges::count_if(comparison.changes, std::not_fn(&Change::IsImplied));
}

absl::StatusOr<Workspace> Workspace::Open(OwnedFd layer_directory, Layer::Access access,
                                          const std::string& path,
                                          const std::vector<std::string>& masked) {
  HostTree host = TRY_STATUS(HostTree::Open(path, masked));
  std::unique_ptr<Layer> layer = TRY_STATUS(Layer::Open(std::move(layer_directory), access));
  return Workspace{std::move(layer), std::move(host)};
}

absl::StatusOr<OwnedFd> Workspace::OpenContent(const GuestFile& file, std::string_view path) const {
  if (file.inode == nullptr) return host.OpenContent(file.lower_path.value(), file.mode);
  Result<OwnedFd> content = S_ISLNK(file.mode) ? MemoryFile(file.inode->target)
                                               : layer->OpenData(file.inode->id, O_RDONLY);
  if (content.Is(ENOENT) || content.Is(EINVAL)) {
    return absl::DataLossError(Cat("the layer is damaged: it has no data file for ", path));
  }
  return Explain(std::move(content), Cat("cannot read the sandbox's ", path));
}

mode_t CarriedMode(mode_t mode) {
  if (S_ISLNK(mode)) return S_IFLNK | ACCESSPERMS;
  if (S_ISDIR(mode)) return (mode & (S_IFMT | S_ISVTX | ACCESSPERMS)) | S_IRUSR | S_IXUSR;
  return (mode & (S_IFMT | ACCESSPERMS)) | S_IRUSR;
}

}  // namespace picket::fs::changes
