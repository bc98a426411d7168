#include "sandbox/containment.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/status.h"
#include "base/strings.h"
#include "base/within.h"
#include "platform/landlock.h"
#include "sandbox/paths.h"
#include "sandbox/remove_tree.h"
#include "wire/containment.h"
#include "wire/mounts.h"

namespace picket::sandbox {
namespace {

using platform::Landlock;
using wire::kScratchName;

absl::Status NotWithLandlock(std::string_view what) {
  return absl::FailedPreconditionError(Cat("--containment landlock ", what));
}

// There is no mount to cover it with, and Landlock has no rule that excepts a folder.
absl::Status CheckNothingToMask(const wire::Spec& spec) {
  for (const wire::Mount& mount : spec.mounts()) {
    const std::string& tree = wire::TreePath(mount);
    for (const std::string& masked : spec.masked_host_paths()) {
      if (tree.empty() || !IsWithin(masked, tree)) continue;
      return NotWithLandlock(Cat("cannot hide ", masked, " inside ", tree,
                                 ": show a narrower folder, or move that one"));
    }
  }
  return absl::OkStatus();
}

Result<> MakeScratch(const std::string& sandbox_folder) {
  const OwnedFd folder = TRY(OpenAt(AT_FDCWD, sandbox_folder, O_PATH | O_DIRECTORY));
  TRY(RemoveTree(folder.get(), kScratchName));  // Of a run that was killed.
  return Succeeded(mkdirat(folder.get(), kScratchName, 0700));
}

}  // namespace

absl::Status CheckLandlockHost() {
  if (const int version = Landlock::Version(); version < Landlock::kLeastVersion) {
    return NotWithLandlock(
        Cat("needs Linux 6.12 or later, with landlock in its lsm= list and allowed by any seccomp "
            "profile; this kernel offers ",
            version == 0 ? "none" : Cat("version ", version, ", not ", Landlock::kLeastVersion)));
  }
  if (geteuid() == 0 || getuid() == 0) {
    return NotWithLandlock("is not for root, whose files the guest would own: run it as a user");
  }
  return absl::OkStatus();
}

std::string LandlockLosses() {
  return Cat("`picket start`, new terminals, System V shared memory, and the second wall round ",
             "files' names and modes, your other processes, IPC",
             Landlock::Version() < Landlock::kSocketPathVersion ? ", the host's Unix sockets" : "",
             " and the network");
}

absl::Status PlanContainment(Config& config) {
  if (config.containment != Containment::kLandlock) return absl::OkStatus();
  TRY_STATUS(CheckLandlockHost());
  if (config.profile == Profile::kStandard) {
    return NotWithLandlock("cannot honour --profile standard: it is always strict");
  }
  if (config.host_id) return NotWithLandlock("cannot honour --host-id: the guest runs as you");
  if (config.network.uplink != UplinkChoice{}) {
    return NotWithLandlock("cannot honour --uplink packet");
  }
  config.profile = Profile::kStrict;
  return absl::OkStatus();
}

absl::Status AddContainment(const Config& config, const std::string& sandbox_folder,
                            wire::Spec& spec) {
  if (config.containment != Containment::kLandlock) return absl::OkStatus();
  TRY_STATUS(CheckNothingToMask(spec));
  spec.set_landlock_scratch(Join(sandbox_folder, kScratchName));
  return Explain(MakeScratch(sandbox_folder), "cannot make " + spec.landlock_scratch()).status();
}

void RemoveScratch(const Config& config, const std::string& sandbox_folder) {
  if (config.containment != Containment::kLandlock) return;
  // What is left goes with the sandbox, or at its next run.
  const Result<OwnedFd> folder = OpenAt(AT_FDCWD, sandbox_folder, O_PATH | O_DIRECTORY);
  if (folder.ok()) RemoveTree(folder->get(), kScratchName).IgnoreError();
}

}  // namespace picket::sandbox
