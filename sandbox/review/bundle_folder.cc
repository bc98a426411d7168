#include "sandbox/review/bundle_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <vector>

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/paths.h"

namespace picket::sandbox {
namespace {

constexpr const char* kPlaceholder = "unfinished";

}  // namespace

absl::StatusOr<BundleFolder> BundleFolder::Open(const std::string& path) {
  const std::string what = Cat("cannot write a bundle to '", path, "'");
  for (size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
    mkdir(path.substr(0, end).c_str(), 0777);  // If one cannot be made, nor can the last.
  }
  const Result<> made = Succeeded(mkdir(path.c_str(), 0777));
  if (!made.Is(EEXIST)) TRY_STATUS(Explain(made, what));
  std::string real = TRY_STATUS(Explain(RealPath(path), what));
  OwnedFd folder = TRY_STATUS(Explain(OpenAt(AT_FDCWD, real, O_RDONLY | O_DIRECTORY), what));
  for (const DirectoryEntry& entry : TRY_STATUS(Explain(ListDirectory(folder.get()), what))) {
    if (entry.name == kPlaceholder) continue;
    return absl::FailedPreconditionError(Cat(what, ": it is not empty; name a new folder"));
  }
  TRY_STATUS(
      Explain(OpenAt(folder.get(), kPlaceholder, O_RDWR | O_CREAT | O_NOFOLLOW, 0666), what));
  return BundleFolder(std::move(real), std::move(folder));
}

absl::Status BundleFolder::Claim() const {
  unlinkat(folder_.get(), kPlaceholder, 0);
  struct stat ours {};
  struct stat there {};
  const Result<std::vector<DirectoryEntry>> entries = ListDirectory(folder_.get());
  if (fstat(folder_.get(), &ours) == 0 && lstat(path_.c_str(), &there) == 0 &&
      ours.st_dev == there.st_dev && ours.st_ino == there.st_ino && entries.ok() &&
      entries->empty()) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      Cat("no bundle was written, since ", path_,
          " was moved or written to during the run; do not trust what is there"));
}

Result<OwnedFd> BundleFolder::CreateFile(std::string_view name) const {
  OwnedFd at = TRY(Duplicate(folder_.get()));
  const std::vector<std::string> names = absl::StrSplit(Absl(name), '/');
  for (const std::string& next : names) {
    if (next == "..") return Errno{EINVAL};
    if (&next == &names.back()) break;
    if (mkdirat(at.get(), next.c_str(), 0777) != 0 && errno != EEXIST) return LastErrno();
    at = TRY(OpenAt(at.get(), next, O_PATH | O_DIRECTORY | O_NOFOLLOW));
  }
  return OpenAt(at.get(), names.back(), O_WRONLY | O_CREAT | O_EXCL, 0666);
}

absl::StatusOr<OwnedFd> BundleFolder::Create(std::string_view name) const {
  return Explain(CreateFile(name), Cat("cannot make ", name, " in the bundle"));
}

absl::Status BundleFolder::Write(std::string_view name, std::string_view content) const {
  return Append(TRY_STATUS(Create(name)), content);
}

absl::Status Append(const OwnedFd& file, std::string_view bytes) {
  return Explain(WriteAll(file.get(), bytes), "cannot write the bundle").status();
}

}  // namespace picket::sandbox
