#include "sentry/host_facts.h"

#include <fcntl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>

namespace picket::sentry {
namespace {

constexpr size_t kMaxFactSize = size_t{4} << 20;

constexpr std::array kLive = {"/proc/cpuinfo", "/proc/loadavg", "/proc/meminfo",
                              "/proc/stat",    "/proc/uptime",  "/proc/vmstat"};

constexpr std::array kSettings = {
    "/proc/sys/fs/nr_open",
    "/proc/sys/fs/pipe-max-size",
    "/proc/sys/kernel/pid_max",
    "/proc/sys/kernel/threads-max",
    "/proc/sys/vm/max_map_count",
    "/proc/sys/vm/mmap_min_addr",
    "/proc/sys/vm/overcommit_memory",
    "/sys/devices/system/clocksource/clocksource0/current_clocksource",
    "/sys/devices/system/cpu/kernel_max",
    "/sys/devices/system/cpu/online",
    "/sys/devices/system/cpu/possible",
    "/sys/devices/system/cpu/present",
    "/sys/kernel/mm/transparent_hugepage/enabled",
    "/sys/kernel/mm/transparent_hugepage/hpage_pmd_size",
};

}  // namespace

HostFacts HostFacts::Gather(const wire::Limits& limits) {
  HostFacts facts;
  facts.limits_ = Limits::Open(limits);
  for (const char* path : kLive) {
    Result<OwnedFd> file = OpenAt(AT_FDCWD, path, O_RDONLY);
    if (file.ok()) facts.live_[path] = std::move(file).value();
  }
  for (const char* path : kSettings) {
    Result<std::string> text = ReadFileAt(AT_FDCWD, path, kMaxFactSize);
    if (text.ok()) facts.settings_[path] = std::move(text).value();
  }
  utsname names{};
  uname(&names);
  const std::string release = names.release;
  facts.release_ = release.substr(0, release.find_first_not_of("0123456789.")) + "-picket";
  return facts;
}

Result<std::string> HostFacts::Read(std::string_view path) const {
  if (const auto setting = settings_.find(path); setting != settings_.end()) return setting->second;
  const auto file = live_.find(path);
  if (file == live_.end()) return Errno{ENOENT};
  TRY(Checked(lseek(file->second.get(), 0, SEEK_SET)));
  return ReadAll(file->second.get(), kMaxFactSize);
}

}  // namespace picket::sentry
