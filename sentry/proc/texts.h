// The texts of /proc that the sentry writes or rewrites.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "base/result.h"
#include "fs/view.h"
#include "sentry/arguments.h"

namespace picket::sentry {

class Kernel;
class Task;

struct FileSystem {
  std::string_view name;
  bool on_disk = false;
};

inline constexpr auto kFileSystems = std::to_array<FileSystem>({{"sysfs"},
                                                                {"proc"},
                                                                {"tmpfs"},
                                                                {"devpts"},
                                                                {"cgroup2"},
                                                                {"mqueue"},
                                                                {"picket", true},
                                                                {"hostfs", true}});

// The host's status text, with the sentry's own facts in place of the host's. `task` is null for a
// zombie.
std::string GuestStatus(Kernel& kernel, Task* task, const std::string& host_status);
// The same for stat.
std::string GuestStat(Task* task, std::string host_stat);
Result<std::string> AuxiliaryVector(const Task& task);
Result<std::string> GuestFdInfo(Task& task, GuestFd fd);
std::string MountsText(const fs::View& view);
std::string MountInfoText(const fs::View& view);
std::string FileSystemsText();
std::string LocksText(Kernel& kernel);
Result<std::string> LoadAverageText(Kernel& kernel);

}  // namespace picket::sentry
