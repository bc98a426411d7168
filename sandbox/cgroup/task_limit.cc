#include "sandbox/cgroup/task_limit.h"

#include <algorithm>
#include <map>

#include "base/strings.h"
#include "wire/task_limit.h"

namespace picket::sandbox {
namespace {

// A child that is born during one round may have the old limit.
constexpr int kMaxRounds = 8;
// The guest's PID namespace is in the sentry's, which is in the monitor's.
constexpr int kGuestDepth = 2;

std::optional<int64_t> NamespaceDepth(pid_t pid) {
  const Result<std::string> status = ReadCgroupFile(Cat("/proc/", pid, "/status"));
  const size_t start = status.ok() ? status->find("\nNSpid:") : std::string::npos;
  if (start == std::string::npos) return std::nullopt;
  return std::ranges::count(status->substr(start, status->find('\n', start + 1) - start), '\t');
}

std::vector<pid_t> GuestProcesses(const Cgroup& cgroup) {
  std::multimap<int64_t, pid_t> by_depth;
  for (const pid_t pid : cgroup.Processes().value_or(std::vector<pid_t>())) {
    if (const std::optional<int64_t> depth = NamespaceDepth(pid)) by_depth.emplace(*depth, pid);
  }
  std::vector<pid_t> guests;
  for (const auto& [depth, pid] : by_depth) {
    if (depth == by_depth.begin()->first + kGuestDepth) guests.push_back(pid);
  }
  return guests;
}

// True if it changed. A lower limit that the process chose for itself stays.
bool Follow(pid_t pid, rlim_t before, rlim_t after) {
  rlimit limit{};
  if (prlimit(pid, RLIMIT_NPROC, nullptr, &limit) != 0) return false;
  const rlim_t wanted = std::min(after, limit.rlim_max);
  if (limit.rlim_cur == wanted || (limit.rlim_cur < wanted && limit.rlim_cur != before))
    return false;
  limit.rlim_cur = wanted;
  return prlimit(pid, RLIMIT_NPROC, &limit, nullptr) == 0;
}

}  // namespace

std::optional<int64_t> GuestTaskLimit(const Cgroup& cgroup) {
  const CgroupDirectory* pids = FindController(cgroup.directories(), "pids");
  const int64_t all = pids != nullptr ? pids->Number("pids.max").value_or(-1) : -1;
  if (all < 0) return std::nullopt;
  return std::max<int64_t>(all - kOwnTasks, 0);
}

void FollowTaskLimit(const Cgroup& cgroup, std::optional<int64_t> before) {
  const rlim_t from = wire::SoftTaskLimit(before);
  const rlim_t to = wire::SoftTaskLimit(GuestTaskLimit(cgroup));
  bool changed = from != to;
  for (int round = 0; changed && round < kMaxRounds; ++round) {
    changed = false;
    for (const pid_t pid : GuestProcesses(cgroup)) changed |= Follow(pid, from, to);
  }
}

}  // namespace picket::sandbox
