// Asking about the system.

#include <sys/sysmacros.h>

#include <algorithm>

#include "platform/abi.h"
#include "sentry/calls/calls.h"
#include "sentry/calls/paths.h"
#include "sentry/kernel.h"
#include "sentry/proc/machine.h"
#include "sentry/proc/texts.h"

namespace picket::sentry {
namespace {

template <size_t kSize>
void SetText(char (&field)[kSize], std::string_view text) {  // NOLINT(modernize-avoid-c-arrays)
  text.copy(field, kSize - 1);
}

}  // namespace

Result<> SysUname(Task& task, GuestPtr<utsname> out) {
  const KernelConfig& config = task.kernel().config();
  utsname names{};
  SetText(names.sysname, "Linux");
  SetText(names.nodename, config.hostname);
  SetText(names.release, config.facts.release());
  SetText(names.version, kKernelVersion);
  SetText(names.machine, platform::kMachineName);
  SetText(names.domainname, config.domainname);
  return task.memory().Write(out, names);
}

Result<> SysSysinfo(Task& task, GuestPtr<struct sysinfo> out) {
  struct sysinfo info = TRY(SystemInfo(task.kernel().config().facts));
  info.procs = std::min<size_t>(task.kernel().tasks().size(), UINT16_MAX);
  return task.memory().Write(out, info);
}

// The older way to read /proc/filesystems.
Result<int64_t> SysSysfs(Task& task, int option, Bits first, GuestBuffer out) {
  enum : uint8_t { kIndexOfName = 1, kNameOfIndex, kCount };
  if (option == kCount) return int64_t{kFileSystems.size()};
  if (option == kIndexOfName) {
    const auto* found =
        std::ranges::find(kFileSystems, TRY(CopyPath(task, {first.value})), &FileSystem::name);
    if (found == kFileSystems.end()) return Errno{EINVAL};
    return int64_t{found - kFileSystems.begin()};
  }
  const auto index = static_cast<unsigned>(first.value);
  if (option != kNameOfIndex || index >= kFileSystems.size()) return Errno{EINVAL};
  TRY(task.memory().WriteBytes(out.address, std::string(kFileSystems[index].name) + '\0'));
  return int64_t{0};
}

// The older statfs, by device.
Result<> SysUstat(Task& task, unsigned device, GuestBuffer out) {
  struct Usage {
    int64_t free_blocks;  // An int and its padding.
    uint64_t free_files;
    std::array<char, 16> names;
  };
  for (const fs::Mount& mount : task.kernel().view().mounts()) {
    const Result<fs::Attributes> root = mount.root->StatRecent();
    if (!root.ok() || root->device != device) continue;
    const struct statfs info = TRY(mount.root->StatFs());
    return task.memory().Write(GuestPtr<Usage>{out.address},
                               {static_cast<uint32_t>(info.f_bfree), info.f_ffree, {}});
  }
  return Errno{EINVAL};
}

}  // namespace picket::sentry
