#include "sandbox/ceiling.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/status.h"
#include "base/strings.h"
#include "policy/ceiling.h"

namespace picket::sandbox {
namespace {

constexpr size_t kMaxCeiling = size_t{1} << 20;

std::string CannotRead() { return Cat("cannot read the administrator's policy ", kCeilingFile); }

absl::StatusOr<OwnedFd> OpenTrusted(const std::string& path, int flags, mode_t type) {
  OwnedFd fd = TRY_STATUS(Explain(OpenAt(AT_FDCWD, path, flags), CannotRead()));
  struct stat info {};
  TRY_STATUS(Explain(Succeeded(fstat(fd.get(), &info)), CannotRead()));
  if ((info.st_mode & S_IFMT) != type) {
    return absl::FailedPreconditionError(CannotRead() + ": it is not a regular file");
  }
  if (info.st_uid == 0 && (info.st_mode & (S_IWGRP | S_IWOTH)) == 0) return fd;
  return absl::FailedPreconditionError(
      Cat("others can write ", path,
          ": the administrator's policy and its folder must belong to root, and be writable by "
          "nobody else"));
}

}  // namespace

absl::Status LoadCeiling(policy::Policy& policy) {
  // A symlink that leads nowhere is a ceiling gone missing, not the lack of one.
  struct stat info {};
  if (lstat(kCeilingFile, &info) < 0 && errno == ENOENT) return absl::OkStatus();
  TRY_STATUS(OpenTrusted(kCeilingFolder, O_PATH | O_DIRECTORY, S_IFDIR));
  const OwnedFd file =
      TRY_STATUS(OpenTrusted(kCeilingFile, O_RDONLY | O_NONBLOCK | O_NOCTTY, S_IFREG));
  std::string text = TRY_STATUS(Explain(ReadAll(file.get(), kMaxCeiling), CannotRead()));
  policy::PutUnder(TRY_STATUS(policy::ReadPolicy(std::move(text), kCeilingFile)), policy);
  return absl::OkStatus();
}

}  // namespace picket::sandbox
