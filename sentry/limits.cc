#include "sentry/limits.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "wire/control.pb.h"

namespace picket::sentry {
namespace {

constexpr size_t kMaxLimitSize = size_t{1} << 20;
// v1 shows no limit as the largest multiple of a page.
constexpr int64_t kUnlimited = int64_t{1} << 62;
constexpr int64_t kMicrosecondsInTick = 10'000;

// clang-format off
constexpr std::array kFiles = {
    // Both versions.
    "cpu.stat", "memory.stat", "pids.max",
    // v2.
    "cpu.max", "cpu.weight", "cpuset.cpus.effective", "memory.current", "memory.events",
    "memory.high", "memory.low", "memory.max", "memory.peak", "memory.swap.current",
    "memory.swap.max",
    // v1.
    "cpu.cfs_period_us", "cpu.cfs_quota_us", "cpu.shares", "cpuacct.stat", "cpuacct.usage",
    "cpuset.effective_cpus", "memory.failcnt", "memory.limit_in_bytes", "memory.max_usage_in_bytes",
    "memory.memsw.limit_in_bytes", "memory.oom_control", "memory.soft_limit_in_bytes",
    "memory.usage_in_bytes"};
// clang-format on

// Of memory.stat: v2's name and v1's.
constexpr auto kMemoryCounters = std::to_array<std::pair<const char*, const char*>>({
    {"anon", "rss"},
    {"anon_thp", "rss_huge"},
    {"file", "cache"},
    {"file_mapped", "mapped_file"},
    {"file_dirty", "dirty"},
    {"file_writeback", "writeback"},
    {"shmem", "shmem"},
    {"active_anon", "active_anon"},
    {"inactive_anon", "inactive_anon"},
    {"active_file", "active_file"},
    {"inactive_file", "inactive_file"},
    {"unevictable", "unevictable"},
    {"pgfault", "pgfault"},
    {"pgmajfault", "pgmajfault"},
});

}  // namespace

Limits Limits::Open(const wire::Limits& limits) {
  Limits opened;
  opened.own_tasks_ = limits.own_tasks();
  if (limits.tasks() > 0) opened.fixed_tasks_ = limits.tasks();
  for (const std::string& path : limits.cgroups()) {
    const Result<OwnedFd> directory = OpenAt(AT_FDCWD, path, O_PATH | O_DIRECTORY);
    if (!directory.ok()) continue;
    const Result<std::vector<DirectoryEntry>> entries = ListDirectory(directory->get());
    if (!entries.ok()) continue;
    for (const DirectoryEntry& entry : *entries) {
      if (std::ranges::count(kFiles, entry.name) == 0) continue;
      Result<OwnedFd> file = OpenAt(directory->get(), entry.name, O_RDONLY);
      if (file.ok()) opened.files_.try_emplace(entry.name, std::move(file).value());
    }
  }
  return opened;
}

std::string Limits::Read(std::string_view file) const {
  const auto found = files_.find(file);
  if (found == files_.end() || lseek(found->second.get(), 0, SEEK_SET) != 0) return "";
  const Result<std::string> text = ReadAll(found->second.get(), kMaxLimitSize);
  return text.ok() ? text->substr(0, text->find_last_not_of('\n') + 1) : "";
}

Limits::Number Limits::First(std::string_view file, std::string_view otherwise) const {
  const std::string text = Read(Has(file) ? file : otherwise);
  int64_t number = 0;
  if (!absl::SimpleAtoi(text.substr(0, text.find(' ')), &number)) return std::nullopt;
  return number >= 0 && number < kUnlimited ? Number(number) : std::nullopt;
}

Limits::Counters Limits::Table(std::string_view file) const {
  Counters counters;
  for (const absl::string_view line : absl::StrSplit(Read(file), '\n')) {
    const std::pair<std::string, std::string> row = absl::StrSplit(line, ' ');
    if (int64_t count = 0; absl::SimpleAtoi(row.second, &count)) counters[row.first] = count;
  }
  return counters;
}

Limits::Number Limits::Swap() const {
  const Number both = First("memory.memsw.limit_in_bytes");
  return both ? std::max<int64_t>(*both - Memory().value_or(0), 0) : First("memory.swap.max");
}

Limits::Number Limits::SwapUsed() const {
  return Has("memory.max") ? First("memory.swap.current") : Table("memory.stat")["swap"];
}

Limits::Counters Limits::MemoryCounters() const {
  Counters host = Table("memory.stat");
  if (Has("memory.max")) return host;
  Counters counters;
  for (const auto& [v2, v1] : kMemoryCounters) counters[v2] = host[v1];
  return counters;
}

Limits::Counters Limits::MemoryEvents() const {
  if (Has("memory.events")) return Table("memory.events");
  const int64_t kills = Table("memory.oom_control")["oom_kill"];
  return {{"low", 0},
          {"high", 0},
          {"max", First("memory.failcnt").value_or(0)},
          {"oom", kills},
          {"oom_kill", kills}};
}

int64_t Limits::CpuPeriod() const {
  const std::string text = Read(Has("cpu.max") ? "cpu.max" : "cpu.cfs_period_us");
  int64_t period = 0;
  return absl::SimpleAtoi(text.substr(text.find(' ') + 1), &period) && period > 0 ? period
                                                                                  : 100'000;
}

// The curve of sandbox/cgroup/settings.cc.
int64_t Limits::CpuWeight() const {
  const Number shares = First("cpu.shares");
  if (!shares) return First("cpu.weight").value_or(100);
  const double bits = std::log2(static_cast<double>(*shares));
  return std::llround(std::ceil(std::pow(10, (bits - 1) * (bits + 126) / 612)));
}

Limits::Counters Limits::CpuCounters() const {
  Counters host = Table("cpu.stat");
  if (host.contains("usage_usec")) return host;
  Counters ticks = Table("cpuacct.stat");
  return {{"usage_usec", First("cpuacct.usage").value_or(0) / 1000},
          {"user_usec", ticks["user"] * kMicrosecondsInTick},
          {"system_usec", ticks["system"] * kMicrosecondsInTick},
          {"nr_periods", host["nr_periods"]},
          {"nr_throttled", host["nr_throttled"]},
          {"throttled_usec", host["throttled_time"] / 1000}};
}

std::optional<size_t> Limits::CpuCount() const {
  const Number quota = CpuQuota();
  if (!quota) return std::nullopt;
  const int64_t period = CpuPeriod();
  return (*quota + period - 1) / period;
}

std::string Limits::Cpuset() const {
  return Read(Has("cpuset.effective_cpus") ? "cpuset.effective_cpus" : "cpuset.cpus.effective");
}

Limits::Number Limits::Tasks() const {
  if (fixed_tasks_) return fixed_tasks_;
  const Number all = First("pids.max");
  return all ? Number(std::max<int64_t>(*all - own_tasks_, 0)) : std::nullopt;
}

}  // namespace picket::sentry
