// Mount points in the root file system.
//
// The sentry resolves each destination again and makes what is missing, so nothing here decides
// where a mount goes. This is for a root that the sentry will hold read-only. The image is hostile:
// every step is one name beneath a descriptor, and the host follows no symlink.

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/fd.h"
#include "base/status.h"
#include "base/strings.h"
#include "runsc-shim/bundle/sections.h"

namespace picket::oci {
namespace {

using Mount = wire::ContainerMount;

constexpr int kMaxLinks = 40;

// Follows a container's paths through its root file system, as far as the first mount.
class RootWalk {
 public:
  explicit RootWalk(OwnedFd root) { trail_.push_back({std::move(root)}); }

  // Returns the mode of what is at `path`, or 0 if that lies in a mount. Unless `make` is 0, what
  // is missing is made, the last name with that type.
  Result<mode_t> Reach(const std::string& path, mode_t make) {
    trail_.resize(1);
    ahead_.clear();
    Push(path);
    for (int links = 0; !ahead_.empty();) {
      const std::string name = std::move(ahead_.back());
      ahead_.pop_back();
      if (name == "..") {
        if (trail_.size() > 1) trail_.pop_back();
        continue;
      }
      if (mounts_.contains(Cat(trail_.back().path, "/", name))) return mode_t{0};
      TRY(Enter(name, make == 0 || ahead_.empty() ? make : S_IFDIR));
      if (!S_ISLNK(trail_.back().mode)) continue;
      if (++links > kMaxLinks) return Errno{ELOOP};
      const std::string target = TRY(ReadLinkAt(trail_.back().handle.get(), ""));
      trail_.resize(target.starts_with('/') ? 1 : trail_.size() - 1);
      Push(target);
    }
    return trail_.back().mode;
  }

  // Notes a mount on what Reach has just found.
  void Cover() { mounts_.insert(trail_.back().path); }

 private:
  struct Step {
    OwnedFd handle;
    std::string path;
    mode_t mode = S_IFDIR | 0755;
  };

  void Push(const std::string& path) {
    const std::vector<std::string> names = absl::StrSplit(path, '/', absl::SkipEmpty());
    std::copy_if(names.rbegin(), names.rend(), std::back_inserter(ahead_),
                 [](const std::string& name) { return name != "."; });
  }

  Result<> Enter(const std::string& name, mode_t make) {
    const int directory = trail_.back().handle.get();
    Result<OwnedFd> found = OpenAt(directory, name, O_PATH | O_NOFOLLOW);
    if (found.Is(ENOENT) && make != 0) {
      const Result<> made =
          Succeeded(make == S_IFDIR ? mkdirat(directory, name.c_str(), 0755)
                                    : mknodat(directory, name.c_str(), S_IFREG | 0755, 0));
      if (!made.Is(EEXIST)) TRY(made);  // Containers may share a root.
      found = OpenAt(directory, name, O_PATH | O_NOFOLLOW);
    }
    OwnedFd handle = TRY(std::move(found));
    struct stat info {};
    TRY(Succeeded(fstat(handle.get(), &info)));
    trail_.push_back({std::move(handle), Cat(trail_.back().path, "/", name), info.st_mode});
    return Ok{};
  }

  std::vector<Step> trail_;         // From the root.
  std::vector<std::string> ahead_;  // The next name last.
  std::set<std::string> mounts_;
};

// 0 if it needs none.
mode_t TypeOfMountPoint(const Mount& mount) {
  if (mount.kind() == Mount::DEVICE || mount.kind() == Mount::FIFO) return 0;
  struct stat info {};
  const bool is_file = mount.kind() == Mount::BIND && stat(mount.source().c_str(), &info) == 0 &&
                       !S_ISDIR(info.st_mode);
  return is_file ? S_IFREG : S_IFDIR;
}

absl::Status Make(RootWalk& walk, const std::string& path, mode_t type, std::string_view field) {
  const Result<mode_t> found = walk.Reach(path, type);
  if (found.Is(EROFS)) return absl::OkStatus();  // The view does without.
  const std::string what = Cat("config.json: ", field, ": cannot make ", path, " in the root");
  const mode_t mode = TRY_STATUS(Explain(found, what));
  if (mode == 0) return absl::OkStatus();
  if (S_ISDIR(mode) != S_ISDIR(type)) {
    return ErrnoStatus(Errno{S_ISDIR(mode) ? EISDIR : ENOTDIR}, what);
  }
  walk.Cover();
  return absl::OkStatus();
}

absl::Status MakeAll(const Bundle& bundle) {
  RootWalk walk(TRY_STATUS(Explain(OpenAt(AT_FDCWD, bundle.rootfs, O_PATH | O_DIRECTORY),
                                   Cat("config.json: root.path: ", bundle.rootfs))));
  const auto& mounts = bundle.spec.view().mounts();
  for (int i = 1; i < mounts.size(); ++i) {
    const mode_t type = TypeOfMountPoint(mounts[i]);
    if (type != 0) TRY_STATUS(Make(walk, mounts[i].destination(), type, mounts[i].field()));
  }
  return Make(walk, bundle.first.process.working_directory(), S_IFDIR, "process.cwd");
}

}  // namespace

void InheritTmpfsModes(wire::ContainerView& view) {
  Result<OwnedFd> root = OpenAt(AT_FDCWD, view.mounts(0).source(), O_PATH | O_DIRECTORY);
  if (!root.ok()) return;
  RootWalk walk(std::move(root).value());
  for (Mount& mount : *view.mutable_mounts()) {
    const Result<mode_t> covered = walk.Reach(mount.destination(), 0);
    if (!covered.ok() || !S_ISDIR(*covered)) continue;
    walk.Cover();
    const auto is_mode = [](const auto& parameter) { return parameter.name() == "mode"; };
    if (mount.kind() != Mount::TMPFS || std::ranges::any_of(mount.parameters(), is_mode)) continue;
    Mount::Parameter& mode = *mount.add_parameters();
    mode.set_name("mode");
    mode.set_value(absl::StrFormat("%o", *covered & 07777));
  }
}

absl::Status PrepareRoot(const Bundle& bundle) {
  const mode_t callers = umask(0);
  absl::Status status = MakeAll(bundle);
  umask(callers);
  return status;
}

}  // namespace picket::oci
