#include "sentry/proc/machine.h"

#include <algorithm>
#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/number_list.h"
#include "base/strings.h"

namespace picket::sentry {
namespace {

using Sizes = std::map<std::string, int64_t>;  // By name in meminfo, in bytes.

std::vector<size_t> OnlineCpus(const HostFacts& facts) {
  const Result<std::string> online = facts.Read("/sys/devices/system/cpu/online");
  return ParseNumberList(online.ok() ? *online : "");
}

bool IsAmong(absl::string_view number, const std::vector<size_t>& cpus) {
  size_t cpu = 0;
  return absl::SimpleAtoi(number, &cpu) && std::ranges::binary_search(cpus, cpu);
}

std::vector<absl::string_view> Words(absl::string_view line) {
  return absl::StrSplit(line, absl::ByAnyChar(" \t:"), absl::SkipEmpty());
}

Sizes HostSizes(const std::string& meminfo) {
  Sizes sizes;
  for (const absl::string_view line : absl::StrSplit(meminfo, '\n')) {
    const std::vector<absl::string_view> words = Words(line);
    if (int64_t size = 0; words.size() == 3 && absl::SimpleAtoi(words[1], &size)) {
      sizes[std::string(words[0])] = size * 1024;
    }
  }
  return sizes;
}

// What is left out is 0.
Sizes GuestSizes(const Limits& limits, int64_t limit, Sizes host) {
  Limits::Counters use = limits.MemoryCounters();
  const int64_t total = std::min(limit, host["MemTotal"]);
  const int64_t free = std::max<int64_t>(total - limits.MemoryUsed().value_or(0), 0);
  const int64_t swap = std::min(limits.Swap().value_or(host["SwapTotal"]), host["SwapTotal"]);
  return {{"MemTotal", total},
          {"MemFree", free},
          {"MemAvailable", std::min(free + use["active_file"] + use["inactive_file"], total)},
          {"Cached", use["file"]},
          {"Active", use["active_anon"] + use["active_file"]},
          {"Inactive", use["inactive_anon"] + use["inactive_file"]},
          {"Active(anon)", use["active_anon"]},
          {"Inactive(anon)", use["inactive_anon"]},
          {"Active(file)", use["active_file"]},
          {"Inactive(file)", use["inactive_file"]},
          {"Unevictable", use["unevictable"]},
          {"SwapTotal", swap},
          {"SwapFree", std::max<int64_t>(swap - limits.SwapUsed().value_or(0), 0)},
          {"Dirty", use["file_dirty"]},
          {"Writeback", use["file_writeback"]},
          {"AnonPages", use["anon"]},
          {"AnonHugePages", use["anon_thp"]},
          {"Mapped", use["file_mapped"]},
          {"Shmem", use["shmem"]},
          {"CommitLimit", total + swap},
          {"Committed_AS", use["anon"] + use["shmem"]},
          {"VmallocTotal", host["VmallocTotal"]},
          {"Hugepagesize", host["Hugepagesize"]}};
}

}  // namespace

std::vector<size_t> VisibleCpus(const HostFacts& facts) {
  std::vector<size_t> cpus = ParseNumberList(facts.limits().Cpuset());
  if (cpus.empty()) cpus = OnlineCpus(facts);
  cpus.resize(std::min(cpus.size(), facts.limits().CpuCount().value_or(cpus.size())));
  return cpus;
}

Result<std::string> CpuInfoText(const HostFacts& facts) {
  std::string host = TRY(facts.Read("/proc/cpuinfo"));
  const std::vector<size_t> cpus = VisibleCpus(facts);
  if (cpus == OnlineCpus(facts)) return host;
  std::string text;
  for (const absl::string_view block : absl::StrSplit(host, "\n\n", absl::SkipEmpty())) {
    const std::vector<absl::string_view> first = Words(block.substr(0, block.find('\n')));
    if (first.size() == 2 && IsAmong(first[1], cpus)) text += Cat(block, "\n\n");
  }
  return text;
}

Result<std::string> StatText(const HostFacts& facts) {
  std::string host = TRY(facts.Read("/proc/stat"));
  const std::vector<size_t> cpus = VisibleCpus(facts);
  if (cpus == OnlineCpus(facts)) return host;
  std::string text;
  std::vector<uint64_t> sums;
  for (const absl::string_view line : absl::StrSplit(host, '\n', absl::SkipEmpty())) {
    if (line.substr(0, 3) == "cpu") {
      const std::vector<absl::string_view> words = Words(line);
      if (!IsAmong(words[0].substr(3), cpus)) continue;
      sums.resize(words.size() - 1);
      for (size_t i = 0; i < sums.size(); ++i) {
        if (uint64_t ticks = 0; absl::SimpleAtoi(words[i + 1], &ticks)) sums[i] += ticks;
      }
    }
    text += Cat(line, "\n");
  }
  return Cat("cpu  ", absl::StrJoin(sums, " "), "\n", text);
}

Result<std::string> MemInfoText(const HostFacts& facts) {
  std::string host = TRY(facts.Read("/proc/meminfo"));
  const Limits::Number limit = facts.limits().Memory();
  if (!limit) return host;
  Sizes sizes = GuestSizes(facts.limits(), *limit, HostSizes(host));
  std::string text;
  for (const absl::string_view line : absl::StrSplit(host, '\n', absl::SkipEmpty())) {
    const std::string name(line.substr(0, line.find(':')));
    text += Words(line).size() == 3
                ? absl::StrFormat("%-16s%8d kB\n", name + ":", sizes[name] / 1024)
                : Cat(line, "\n");
  }
  return text;
}

Result<struct sysinfo> SystemInfo(const HostFacts& facts) {
  struct sysinfo info {};
  TRY(Succeeded(sysinfo(&info)));
  const Limits::Number limit = facts.limits().Memory();
  if (!limit) return info;
  // On a 64-bit kernel the unit is a byte.
  Sizes sizes = GuestSizes(facts.limits(), *limit,
                           {{"MemTotal", info.totalram}, {"SwapTotal", info.totalswap}});
  info.totalram = sizes["MemTotal"];
  info.freeram = sizes["MemFree"];
  info.sharedram = sizes["Shmem"];
  info.bufferram = 0;
  info.totalswap = sizes["SwapTotal"];
  info.freeswap = sizes["SwapFree"];
  return info;
}

}  // namespace picket::sentry
