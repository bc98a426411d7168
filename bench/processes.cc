#include "bench/processes.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <map>

#include "base/fd.h"
#include "base/strings.h"

namespace picket::bench {
namespace {

Result<std::string> ReadProc(pid_t process, const char* name) {
  return ReadFileAt(AT_FDCWD, Cat("/proc/", process, "/", name), size_t{1} << 20);
}

}  // namespace

std::vector<pid_t> Descendants() {
  std::multimap<pid_t, pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const pid_t process = std::atoi(entry.path().filename().c_str());  // NOLINT: 0 if it is none.
    const Result<std::string> status = ReadProc(process, "status");
    if (status.ok()) children.emplace(NumberAfter(*status, "\nPPid:"), process);
  }
  std::vector<pid_t> found = {getpid()};
  for (size_t next = 0; next < found.size(); ++next) {
    const auto [first, last] = children.equal_range(found[next]);
    std::for_each(first, last, [&](const auto& child) { found.push_back(child.second); });
  }
  found.erase(found.begin());
  return found;
}

double CpuSeconds(const std::vector<pid_t>& processes) {
  double seconds = 0;
  for (const pid_t process : processes) {
    clockid_t clock = 0;
    timespec time{};
    if (clock_getcpuclockid(process, &clock) != 0 || clock_gettime(clock, &time) != 0) continue;
    seconds += static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
  }
  return seconds;
}

Result<double> ProportionalBytes(const std::vector<pid_t>& processes) {
  double bytes = 0;
  for (const pid_t process : processes) {
    const Result<std::string> sizes = ReadProc(process, "smaps_rollup");
    if (sizes.Is(ENOENT) || sizes.Is(ESRCH)) continue;
    bytes += 1024 * NumberAfter(TRY(sizes), "\nPss:");
  }
  return bytes;
}

std::optional<std::string> OwnCgroup() {
  std::ifstream cgroups("/proc/self/cgroup");
  for (std::string line; std::getline(cgroups, line);) {
    if (!line.starts_with("0::")) continue;
    for (const char* hierarchy : {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"}) {
      std::string folder = hierarchy + line.substr(3);
      if (access(Cat(folder, "/cgroup.controllers").c_str(), F_OK) == 0) return folder;
    }
  }
  return std::nullopt;
}

double NumberAfter(const std::string& text, std::string_view key) {
  const size_t start = text.find(key);
  return start == std::string::npos ? 0 : std::strtod(text.c_str() + start + key.size(), nullptr);
}

}  // namespace picket::bench
