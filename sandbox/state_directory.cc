#include "sandbox/state_directory.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/host_files.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/paths.h"

namespace picket::sandbox {
namespace {

constexpr std::string_view kRemedy = "; set PICKET_STATE_DIR to a private folder of your own";

// Whether `path`, or else its nearest ancestor that exists, is ours to write to.
bool IsOurs(std::string path) {
  struct stat info {};
  while (stat(path.c_str(), &info) != 0) {
    if (errno != ENOENT) return false;
    path = Parent(path);
  }
  const bool for_everyone = (info.st_mode & S_ISVTX) != 0;  // As /tmp is.
  return S_ISDIR(info.st_mode) && (info.st_uid == geteuid() || for_everyone) &&
         access(path.c_str(), W_OK) == 0;
}

absl::Status Make(const std::string& path) {
  if (access(path.c_str(), F_OK) == 0) return absl::OkStatus();
  const Result<> made = MakeDirectories(path, S_IRWXU);
  if (made.ok()) return absl::OkStatus();
  const absl::Status failure = ErrnoStatus(made.error(), "cannot make the state folder " + path);
  return absl::Status(failure.code(), Cat(failure.message(), kRemedy));
}

// Empty if the environment names no usable place.
std::string ChosenDirectory(const Environment& environment) {
  if (std::string chosen = ValueOf(environment, "PICKET_STATE_DIR"); !chosen.empty()) return chosen;
  const std::string xdg = ValueOf(environment, "XDG_STATE_HOME");
  if (xdg.starts_with('/') && IsOurs(xdg + "/picket")) return xdg + "/picket";
  const std::string home = ValueOf(environment, "HOME");
  const std::string in_home = home + "/.local/state/picket";
  const bool has_home = home.starts_with('/') && access(home.c_str(), F_OK) == 0;
  return has_home && IsOurs(in_home) ? in_home : "";
}

}  // namespace

absl::Status CheckPrivate(const std::string& path) {
  struct stat info {};
  TRY_STATUS(Explain(Succeeded(lstat(path.c_str(), &info)), path));
  const char* problem = nullptr;
  if (!S_ISDIR(info.st_mode)) {
    problem = " is not a directory";
  } else if (info.st_uid != geteuid()) {
    problem = " belongs to another user";
  } else if ((info.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    problem = " can be written by other users";
  } else {
    return absl::OkStatus();
  }
  return absl::PermissionDeniedError(Cat("the state folder ", path, problem, kRemedy));
}

absl::StatusOr<std::string> PrepareStateDirectory(const Environment& environment,
                                                  const std::string& shared) {
  if (const std::string chosen = ChosenDirectory(environment); !chosen.empty()) {
    TRY_STATUS(Make(chosen));
    return Explain(RealPath(chosen), chosen);
  }
  // Anyone could have put a symlink at this name, so the name itself is not resolved.
  const std::string what = Cat("no home folder for Picket's state, and cannot use ", shared);
  std::string path = Join(TRY_STATUS(Explain(RealPath(shared), what)), Cat("picket-", geteuid()));
  TRY_STATUS(Make(path));
  TRY_STATUS(CheckPrivate(path));
  return path;
}

}  // namespace picket::sandbox
