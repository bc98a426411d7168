#include "fs/changes/host_tree.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/status.h"
#include "base/strings.h"
#include "base/within.h"
#include "fs/layer_journal.h"

namespace picket::fs::changes {
namespace {

template <typename T>
bool IsMissing(const Result<T>& result) {
  return result.Is(ENOENT) || result.Is(ENOTDIR) || result.Is(ELOOP);
}

}  // namespace

std::string JoinPath(std::string_view directory, std::string_view name) {
  return directory.empty() ? std::string(name) : Cat(directory, "/", name);
}

std::string_view ParentOf(std::string_view path) {
  const size_t slash = path.rfind('/');
  return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}

std::string_view NameOf(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string Shown(std::string_view path) { return path.empty() ? "." : std::string(path); }

absl::StatusOr<HostTree> HostTree::Open(const std::string& path,
                                        const std::vector<std::string>& masked) {
  HostTree tree;
  const open_how how{.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
  tree.root_ =
      TRY_STATUS(Explain(Own(syscall(SYS_openat2, AT_FDCWD, path.c_str(), &how, sizeof how)),
                         Cat("cannot open the workspace ", path)));
  const std::string prefix = path.ends_with('/') ? path : path + "/";
  for (const std::string& other : masked) {
    if (other.starts_with(prefix)) tree.masked_.push_back(other.substr(prefix.size()));
  }
  return tree;
}

bool HostTree::IsMasked(std::string_view path) const {
  return std::ranges::any_of(masked_, [&](const auto& masked) { return IsWithin(path, masked); });
}

Result<OwnedFd> HostTree::OpenPath(std::string_view path, int flags) const {
  if (IsMasked(path)) return Errno{ENOENT};
  const open_how how{.flags = static_cast<uint64_t>(flags | O_CLOEXEC),
                     .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
  return Own(syscall(SYS_openat2, root_.get(), Shown(path).c_str(), &how, sizeof how));
}

absl::StatusOr<std::optional<HostFile>> HostTree::Stat(std::string_view path) const {
  const Result<OwnedFd> file = OpenPath(path, O_PATH | O_NOFOLLOW);
  if (IsMissing(file)) return std::nullopt;
  struct statx info {};
  const Result<> examined =
      file.ok() ? Succeeded(statx(file->get(), "", AT_EMPTY_PATH, kStatxFields, &info))
                : file.error();
  if (!examined.ok()) return ErrnoStatus(examined.error(), Cat("cannot examine ", Shown(path)));
  return HostFile{Stamp::Of(info), info.stx_nlink, info.stx_uid, info.stx_gid};
}

absl::StatusOr<std::vector<std::string>> HostTree::List(std::string_view path) const {
  std::vector<std::string> names;
  const Result<OwnedFd> directory = OpenPath(path, O_PATH | O_DIRECTORY);
  if (IsMissing(directory)) return names;
  Result<std::vector<DirectoryEntry>> entries =
      directory.ok() ? ListDirectory(directory->get()) : directory.error();
  if (!entries.ok()) return ErrnoStatus(entries.error(), Cat("cannot list ", Shown(path)));
  for (DirectoryEntry& entry : *entries) names.push_back(std::move(entry.name));
  return names;
}

absl::StatusOr<OwnedFd> HostTree::OpenContent(std::string_view path, mode_t mode) const {
  return Explain(OpenRegularOrLink(path, mode), Cat("cannot read ", Shown(path)));
}

Result<OwnedFd> HostTree::OpenRegularOrLink(std::string_view path, mode_t mode) const {
  const OwnedFd parent = TRY(OpenPath(ParentOf(path), O_PATH | O_DIRECTORY));
  const std::string name(NameOf(path));
  if (S_ISLNK(mode)) return MemoryFile(TRY(ReadLinkAt(parent.get(), name)));
  return OpenRegularAt(parent.get(), name, O_RDONLY);
}

}  // namespace picket::fs::changes
