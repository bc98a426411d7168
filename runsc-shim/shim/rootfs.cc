#include "runsc-shim/shim/rootfs.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/host_files.h"
#include "base/status.h"
#include "base/strings.h"
#include "base/thread.h"
#include "runsc-shim/shim/host.h"

namespace picket::shim {
namespace {

// The kernel reads a page of options, and silently drops the rest.
constexpr size_t kMaxData = 4095;
constexpr unsigned long kPropagation = MS_PRIVATE | MS_SHARED | MS_SLAVE | MS_UNBINDABLE;

struct Flag {
  std::string_view sets;
  std::string_view clears;
  unsigned long bits;
};

constexpr auto kFlags = std::to_array<Flag>({
    {"ro", "rw", MS_RDONLY},
    {"nosuid", "suid", MS_NOSUID},
    {"nodev", "dev", MS_NODEV},
    {"noexec", "exec", MS_NOEXEC},
    {"sync", "async", MS_SYNCHRONOUS},
    {"noatime", "atime", MS_NOATIME},
    {"nodiratime", "diratime", MS_NODIRATIME},
    {"relatime", "norelatime", MS_RELATIME},
    {"strictatime", "nostrictatime", MS_STRICTATIME},
    {"dirsync", "", MS_DIRSYNC},
    {"defaults", "", 0},
    {"bind", "", MS_BIND},
    {"rbind", "", MS_BIND | MS_REC},
    {"private", "", MS_PRIVATE},
    {"rprivate", "", MS_PRIVATE | MS_REC},
    {"shared", "", MS_SHARED},
    {"rshared", "", MS_SHARED | MS_REC},
    {"slave", "", MS_SLAVE},
    {"rslave", "", MS_SLAVE | MS_REC},
    {"unbindable", "", MS_UNBINDABLE},
    {"runbindable", "", MS_UNBINDABLE | MS_REC},
});

struct Plan {
  unsigned long flags = 0;
  unsigned long propagation = 0;
  std::vector<std::string> data;
  std::string directory = "/";  // What paths in `data` are relative to.
};

Plan ReadMountOptions(const api::Mount& mount) {
  Plan plan;
  if (mount.type() == "bind") plan.flags = MS_BIND;
  for (const std::string& option : mount.options()) {
    if (option.empty()) continue;
    const auto* flag = std::ranges::find_if(
        kFlags, [&](const Flag& known) { return option == known.sets || option == known.clears; });
    if (flag == kFlags.end()) {
      plan.data.push_back(option);
    } else if ((flag->bits & kPropagation) != 0) {
      plan.propagation = flag->bits;
    } else {
      plan.flags = option == flag->sets ? plan.flags | flag->bits : plan.flags & ~flag->bits;
    }
  }
  return plan;
}

// An image with many layers fits only if they are named from the folder that they share.
void ShortenLayers(Plan& plan) {
  constexpr std::string_view kKey = "lowerdir=";
  for (std::string& option : plan.data) {
    if (!option.starts_with(kKey)) continue;
    std::vector<std::string> layers = absl::StrSplit(option.substr(kKey.size()), ':');
    const auto [least, most] = std::ranges::minmax(layers);
    const std::string common(least.begin(), std::ranges::mismatch(least, most).in1);
    if (!common.starts_with('/')) return;
    plan.directory = common.substr(0, common.rfind('/') + 1);
    for (std::string& layer : layers) layer.erase(0, plan.directory.size());
    option = Cat(kKey, absl::StrJoin(layers, ":"));
  }
}

Result<> Apply(const api::Mount& what, const Plan& plan, const std::string& target) {
  const std::string data = absl::StrJoin(plan.data, ",");
  if (data.size() > kMaxData) return Errno{E2BIG};
  TRY(Succeeded(unshare(CLONE_FS)));  // For a working directory of this thread's own.
  TRY(Succeeded(chdir(plan.directory.c_str())));
  TRY(Succeeded(
      mount(what.source().c_str(), target.c_str(), what.type().c_str(), plan.flags, data.c_str())));
  if (plan.propagation != 0) {
    TRY(Succeeded(mount(nullptr, target.c_str(), nullptr, plan.propagation, nullptr)));
  }
  // A new bind ignores the other flags, and a remount drops those that it does not repeat.
  if ((plan.flags & MS_BIND) == 0 || (plan.flags & ~(MS_BIND | MS_REC)) == 0) return Ok{};
  struct statvfs info {};
  TRY(Succeeded(statvfs(target.c_str(), &info)));
  const unsigned long kept = info.f_flag & (MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC);
  return Succeeded(
      mount(nullptr, target.c_str(), nullptr, plan.flags | kept | MS_REMOUNT, nullptr));
}

}  // namespace

absl::Status MountRoot(const std::string& bundle, const api::Mount& mount) {
  if (!mount.target().empty()) {
    return absl::UnimplementedError("a rootfs mount with a target of its own is not supported");
  }
  const std::string target = bundle + "/rootfs";
  TRY_STATUS(Explain(MakeDirectories(target, 0711), "cannot make " + target));
  Plan plan = ReadMountOptions(mount);
  if ((plan.flags & MS_BIND) != 0 && !plan.data.empty()) {  // The kernel would ignore it.
    return absl::UnimplementedError("a rootfs bind does not support the option " + plan.data[0]);
  }
  if (absl::StrJoin(plan.data, ",").size() > kMaxData) ShortenLayers(plan);

  Result<> mounted = Ok{};
  const pthread_t thread = TRY_STATUS(
      Explain(StartThread([&] { mounted = Apply(mount, plan, target); }), "cannot start a thread"));
  pthread_join(thread, nullptr);
  return Explain(mounted, Cat("cannot mount ", mount.source(), " (", mount.type(), ") on ", target))
      .status();
}

absl::Status UnmountRoot(const std::string& bundle) {
  const std::string target = bundle + "/rootfs";
  while (umount2(target.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW) == 0) {
  }
  const Errno error = LastErrno();
  if (error == Errno{EINVAL} || error == Errno{ENOENT}) return absl::OkStatus();
  return ErrnoStatus(error, "cannot unmount " + target);
}

}  // namespace picket::shim
