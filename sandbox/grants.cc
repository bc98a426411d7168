#include "sandbox/grants.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "base/fd.h"
#include "base/status.h"
#include "base/strings.h"
#include "base/within.h"
#include "sandbox/paths.h"
#include "sandbox/snapshots.h"
#include "sandbox/store.h"

namespace picket::sandbox {
namespace {

enum class GrantKind { kFolder, kFolderOrFile };

absl::StatusOr<std::string> ResolveHost(const std::string& path, GrantKind kind,
                                        std::string_view role, const std::string& state_directory) {
  const std::string what = Cat("cannot use '", path, "' as ", role);
  std::string host = TRY_STATUS(Explain(RealPath(path), what));
  struct stat info {};
  TRY_STATUS(Explain(Succeeded(stat(host.c_str(), &info)), what));
  const char* problem = nullptr;
  if (kind == GrantKind::kFolder && !S_ISDIR(info.st_mode)) {
    problem = "it is not a folder";
  } else if (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode)) {
    problem = "it is neither a folder nor a regular file";
  } else if (IsWithin(host, "/proc") || IsWithin(host, "/sys") || host == "/dev") {
    problem = "the host's /proc, /sys and /dev are never shown";
  } else if (host == state_directory || IsWithin(host, Store::SandboxesPath(state_directory))) {
    problem = "it holds Picket's own state";
  } else {
    return host;
  }
  return absl::InvalidArgumentError(Cat(what, ": ", problem));
}

absl::StatusOr<Grant> Place(const Share& share, const std::string& host) {
  if (!share.guest.empty() && !share.guest.starts_with('/')) {
    return absl::InvalidArgumentError(Cat("the guest path '", share.guest, "' is not absolute"));
  }
  Grant grant{.host = host, .guest = share.guest.empty() ? host : Normalize(share.guest)};
  if (grant.guest == "/" || grant.guest == "/dev" || IsWithin(grant.guest, "/proc") ||
      IsWithin(grant.guest, "/sys")) {
    return absl::InvalidArgumentError(
        Cat("cannot show ", host, " at ", grant.guest, ", which is the sandbox's own"));
  }
  if (share.guest.empty() && share.host.starts_with('/')) {
    const std::string given = Normalize(share.host);
    const Result<std::string> real = RealPath(given);
    if (given != host && real.ok() && *real == host) grant.alias = given;
  }
  return grant;
}

absl::Status CheckDistinct(const Grants& grants) {
  std::set<std::string> taken = {grants.workspace.guest};
  for (const Grant& share : grants.shares) {
    if (taken.insert(share.guest).second) continue;
    const bool workspace = share.guest == grants.workspace.guest;
    return absl::InvalidArgumentError(
        Cat(share.guest, workspace ? " is already the workspace, whose mode says how it is shown"
                                   : " would be shown twice"));
  }
  return absl::OkStatus();
}

absl::Status CheckSnapshotsUnwritten(const Grants& grants, Mode mode, const std::string& state) {
  std::vector<Grant> written = grants.shares;
  if (mode == Mode::kWorkspaceWrite) written.push_back(grants.workspace);
  for (const Grant& grant : written) {
    if (grant.read_only || !IsWithin(grant.host, Snapshots(state).path())) continue;
    return absl::InvalidArgumentError(
        Cat("cannot write to ", grant.host, ": snapshots never change"));
  }
  return absl::OkStatus();
}

bool LeadsThroughWritable(const std::string& path, const Grants& grants, int& links_left) {
  for (std::string part = path; part != "/"; part = Parent(part)) {
    const Result<std::string> real = RealPath(part);
    const auto holds_it = [&](const Grant& grant) {
      return real.ok() && IsWithin(*real, grant.host);
    };
    const auto writes_it = [&](const Grant& share) { return !share.read_only && holds_it(share); };
    if (holds_it(grants.workspace) || std::ranges::any_of(grants.shares, writes_it)) return true;
    const Result<std::string> target = ReadLinkAt(AT_FDCWD, part);
    if (!target.ok()) continue;
    const std::string next = target->starts_with('/') ? *target : Join(Parent(part), *target);
    if (--links_left < 0 || LeadsThroughWritable(next, grants, links_left)) return true;
  }
  return false;
}

}  // namespace

bool GuestMayHaveWritten(const std::string& path, const Grants& grants) {
  int links_left = 256;
  return LeadsThroughWritable(path, grants, links_left);
}

absl::StatusOr<Grants> ResolveGrants(const Config& config, const std::string& state_directory) {
  Grants grants;
  const std::string workspace = TRY_STATUS(
      ResolveHost(config.workspace.host, GrantKind::kFolder, "the workspace", state_directory));
  if (workspace == "/") {
    return absl::InvalidArgumentError(
        "the workspace cannot be /, which would show every file; choose a project's folder");
  }
  grants.workspace = TRY_STATUS(Place(config.workspace, workspace));
  grants.workspace.read_only = config.mode == Mode::kReadOnly;

  for (const bool read_only : {true, false}) {
    for (const Share& share : read_only ? config.read_only : config.writable) {
      const std::string host = TRY_STATUS(
          ResolveHost(share.host, GrantKind::kFolderOrFile, "a shared path", state_directory));
      grants.shares.push_back(TRY_STATUS(Place(share, host)));
      grants.shares.back().read_only = read_only;
    }
  }
  TRY_STATUS(CheckDistinct(grants));
  TRY_STATUS(CheckSnapshotsUnwritten(grants, config.mode, state_directory));
  grants.saved_root = config.saved_root;

  if (config.rootfs) {
    grants.rootfs = TRY_STATUS(
        ResolveHost(*config.rootfs, GrantKind::kFolder, "the root file system", state_directory));
  }
  return grants;
}

}  // namespace picket::sandbox
