#include "cli/origin.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "base/within.h"
#include "sandbox/own_programs.h"
#include "sandbox/paths.h"

namespace picket::cli {
namespace {

std::string EmptyWorkspacePath(const sandbox::Store& store) {
  return sandbox::Join(store.path(), "empty");
}

absl::StatusOr<sandbox::Share> EmptyWorkspace(const sandbox::Store& store) {
  const std::string path = EmptyWorkspacePath(store);
  const Result<> made = Succeeded(mkdir(path.c_str(), 0755));
  if (!made.Is(EEXIST)) TRY_STATUS(Explain(made, "cannot make " + path));
  // Only root can, and anyone else's files are the guest's user's anyway.
  if (struct stat info{}; geteuid() == 0 && stat(path.c_str(), &info) == 0 && info.st_uid == 0) {
    std::ignore = chown(path.c_str(), sandbox::kAnonymousIds.uid, sandbox::kAnonymousIds.gid);
  }
  return sandbox::Share{path, sandbox::kAnonymousHome};
}

// It is unpacked once for each version of the file.
absl::StatusOr<sandbox::Snapshot> OpenImage(const sandbox::Store& store, const std::string& file) {
  struct stat info {};
  TRY_STATUS(
      Explain(Succeeded(stat(file.c_str(), &info)), Cat("cannot read the image '", file, "'")));
  if (!S_ISREG(info.st_mode)) {
    return absl::InvalidArgumentError(Cat("the image '", file, "' is not a regular file"));
  }
  const std::string name =
      Cat(sandbox::kImagePrefix, absl::Hex(info.st_dev), "-", absl::Hex(info.st_ino), "-",
          absl::Hex(info.st_ctim.tv_sec), absl::Hex(info.st_ctim.tv_nsec));
  const sandbox::Snapshots snapshots(store.path());
  absl::StatusOr<sandbox::Snapshot> kept = snapshots.Open(name);
  if (!absl::IsNotFound(kept.status())) return kept;
  LogInfo("unpacking " + file);
  const absl::Status unpacked =
      sandbox::RunOwnProgram({"picket-archive", {"import", file, name}, store.path()}).status();
  // Another run may have got there first.
  kept = snapshots.Open(name);
  if (!kept.ok()) TRY_STATUS(unpacked);
  return kept;
}

}  // namespace

absl::StatusOr<std::optional<sandbox::Snapshot>> ChooseOrigin(const sandbox::Store& store,
                                                              RunOptions& options) {
  sandbox::Config& config = options.config;
  if (options.from.has_value() + options.image.has_value() + config.rootfs.has_value() > 1) {
    return absl::InvalidArgumentError("give only one of --rootfs, --image and --from");
  }
  if (options.workspace) {
    config.workspace = *options.workspace;
  } else if (config.anonymous) {
    config.workspace = TRY_STATUS(EmptyWorkspace(store));
  }
  std::optional<sandbox::Snapshot> snapshot;
  if (options.from) snapshot = TRY_STATUS(sandbox::Snapshots(store.path()).Open(*options.from));
  if (options.image) snapshot = TRY_STATUS(OpenImage(store, *options.image));
  if (snapshot) UseSnapshot(*snapshot, options.workspace.has_value(), config);
  return snapshot;
}

bool IsUsersWorkspace(const std::string& workspace, const std::string& snapshot,
                      const sandbox::Store& store) {
  return workspace != EmptyWorkspacePath(store) &&
         (snapshot.empty() || !IsWithin(workspace, snapshot));
}

}  // namespace picket::cli
