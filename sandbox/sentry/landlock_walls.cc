#include "sandbox/sentry/landlock_walls.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/status.h"
#include "base/strings.h"
#include "platform/landlock.h"
#include "platform/loader/protocol.h"
#include "wire/containment.h"
#include "wire/mounts.h"

namespace picket::sandbox {
namespace {

using platform::Landlock;

absl::StatusOr<OwnedFd> Admit(Landlock& rules, const std::string& path, Landlock::Access access) {
  const std::string what = Cat("cannot show ", path, " in the sandbox");
  OwnedFd file = TRY_STATUS(Explain(OpenAt(AT_FDCWD, path, O_PATH), what));
  TRY_STATUS(Explain(rules.Allow(file.get(), access), what));
  return file;
}

absl::Status AdmitTrees(const wire::Spec& spec, Landlock& rules, HostMounts& mounts) {
  using enum Landlock::Access;
  for (const wire::Mount& mount : spec.mounts()) {
    GrantedTree& granted = mounts.trees.emplace_back();
    if (mount.has_layer()) granted.layer = TRY_STATUS(Admit(rules, mount.layer().path(), kWrite));
    if (const std::string& path = wire::TreePath(mount); !path.empty())
      granted.tree = TRY_STATUS(Admit(rules, path, wire::WritesToTree(mount) ? kWrite : kRead));
  }
  for (const char* name : kPlainDevices)
    mounts.devices[name] = TRY_STATUS(Admit(rules, Cat("/dev/", name), kDevice));
  return absl::OkStatus();
}

// The loader lies beside the folders that the sentry can write to.
Result<> FillScratch(const wire::Spec& spec, Landlock& rules, HostMounts& mounts) {
  const OwnedFd folder = TRY(OpenAt(AT_FDCWD, spec.landlock_scratch(), O_PATH | O_DIRECTORY));
  TRY(WriteLoader(folder.get()));
  TRY(rules.Allow(LoaderPath(spec), Landlock::Access::kRun));
  const auto make = [&](const char* name) -> Result<OwnedFd> {
    TRY(Succeeded(mkdirat(folder.get(), name, 0700)));
    OwnedFd made = TRY(OpenAt(folder.get(), name, O_PATH | O_DIRECTORY));
    TRY(rules.Allow(made.get(), Landlock::Access::kWrite));
    return made;
  };
  mounts.scratch = TRY(make(wire::kScratchFiles));
  mounts.stand_ins = TRY(make("stand-ins"));
  return Ok{};
}

// The host's devpts has the user's other terminals too, so only this one is admitted.
Result<GuestTerminal> AdmitTerminal(Landlock& rules, HostMounts& mounts) {
  GuestTerminal terminal = TRY(OpenTerminal(TRY(OpenAt(AT_FDCWD, "/dev", O_PATH)).get()));
  unsigned index = 0;
  TRY(Succeeded(ioctl(terminal.master.get(), TIOCGPTN, &index)));
  OwnedFd file = TRY(OpenAt(AT_FDCWD, Cat("/proc/self/fd/", terminal.peer.get()), O_PATH));
  TRY(rules.Allow(file.get(), Landlock::Access::kDevice));
  mounts.terminal_files[Cat(index)] = std::move(file);
  return terminal;
}

}  // namespace

absl::StatusOr<HostMounts> EnterSentryDomain(const wire::Spec& spec, GuestTerminal& terminal) {
  constexpr std::string_view kWhat = "cannot confine the sentry with Landlock";
  const Result<std::string> self = ReadLinkAt(AT_FDCWD, "/proc/self");
  if (!self.ok() || *self != Cat(getpid())) {
    return absl::FailedPreconditionError(Cat(kWhat, ": /proc is not of this PID namespace"));
  }
  Landlock rules = TRY_STATUS(Explain(Landlock::Create(), kWhat));
  HostMounts mounts;
  TRY_STATUS(AdmitTrees(spec, rules, mounts));
  // Landlock itself keeps the memory, environment and descriptors of other processes from us.
  mounts.proc = TRY_STATUS(Admit(rules, "/proc", Landlock::Access::kContent));
  TRY_STATUS(Explain(FillScratch(spec, rules, mounts), "cannot fill " + spec.landlock_scratch()));
  if (spec.terminal_streams_size() > 0) {
    terminal =
        TRY_STATUS(Explain(AdmitTerminal(rules, mounts), "cannot open a terminal for the guest"));
  }
  TRY_STATUS(Explain(Succeeded(fchdir(mounts.proc.get())), kWhat));
  TRY_STATUS(Explain(rules.Enter(), kWhat));
  return mounts;
}

std::string LoaderPath(const wire::Spec& spec) {
  return Cat(spec.landlock_scratch(), "/", platform::loader::kPath);
}

Result<> EnterGuestDomain(const wire::Spec& spec) {
  TRY(Succeeded(prctl(PR_SET_CHILD_SUBREAPER, 1)));  // As process 1 would be.
  TRY(Succeeded(chdir(spec.landlock_scratch().c_str())));
  Landlock rules = TRY(Landlock::Create());
  TRY(rules.Allow(platform::loader::kPath, Landlock::Access::kRun));
  return rules.Enter();
}

}  // namespace picket::sandbox
