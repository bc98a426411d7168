// StatsJson of resources.h. The names and units are runc's, whichever version the host has.

#include <unistd.h>

#include <limits>
#include <nlohmann/json.hpp>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/number_list.h"
#include "base/status.h"
#include "base/strings.h"
#include "runsc-shim/resources.h"

namespace picket::oci {
namespace {

using nlohmann::json;
using sandbox::CgroupDirectory;
using Words = std::vector<std::string>;

constexpr uint64_t kNoLimit = std::numeric_limits<uint64_t>::max();

// "max" comes out as kNoLimit.
uint64_t Count(const CgroupDirectory& directory, std::string_view file, std::string_view key = {}) {
  return static_cast<uint64_t>(directory.Number(file, key).value_or(0));
}

uint64_t ToNumber(const std::string& word) {
  uint64_t number = 0;
  return absl::SimpleAtoi(word, &number) ? number : 0;
}

std::vector<Words> Rows(const CgroupDirectory& directory, std::string_view file) {
  std::vector<Words> rows;
  const Result<std::string> text = directory.Read(file);
  if (!text.ok()) return rows;
  for (const absl::string_view line : absl::StrSplit(*text, '\n', absl::SkipEmpty())) {
    rows.push_back(absl::StrSplit(line, absl::ByAnyChar(" :="), absl::SkipEmpty()));
  }
  return rows;
}

json CpuUsage(const CgroupDirectory& cpu) {
  if (cpu.hierarchy.unified) {
    return {{"total", 1000 * Count(cpu, "cpu.stat", "usage_usec")},
            {"kernel", 1000 * Count(cpu, "cpu.stat", "system_usec")},
            {"user", 1000 * Count(cpu, "cpu.stat", "user_usec")}};
  }
  const uint64_t tick = 1'000'000'000 / sysconf(_SC_CLK_TCK);
  json each = json::array();
  for (const Words& row : Rows(cpu, "cpuacct.usage_percpu")) {
    for (const std::string& word : row) each.push_back(ToNumber(word));
  }
  return {{"total", Count(cpu, "cpuacct.usage")},
          {"percpu", each},
          {"kernel", tick * Count(cpu, "cpuacct.stat", "system")},
          {"user", tick * Count(cpu, "cpuacct.stat", "user")}};
}

json Throttling(const CgroupDirectory& cpu) {
  return {{"periods", Count(cpu, "cpu.stat", "nr_periods")},
          {"throttledPeriods", Count(cpu, "cpu.stat", "nr_throttled")},
          {"throttledTime", cpu.hierarchy.unified ? 1000 * Count(cpu, "cpu.stat", "throttled_usec")
                                                  : Count(cpu, "cpu.stat", "throttled_time")}};
}

json Cpuset(const CgroupDirectory& cpuset) {
  json lists = json::object();
  for (const char* name : {"cpus", "mems"}) {
    const Result<std::string> text = cpuset.Read(
        cpuset.hierarchy.unified ? Cat("cpuset.", name, ".effective") : Cat("cpuset.", name));
    if (text.ok()) lists[name] = ParseNumberList(*text);
  }
  return lists;
}

// `prefix` is "memory", "memory.memsw", "hugetlb.2MB" and the like.
json Counter(const CgroupDirectory& directory, const std::string& prefix) {
  const auto count = [&](const char* v1, const char* v2, std::string_view key = {}) {
    return directory.hierarchy.unified ? Count(directory, prefix + v2, key)
                                       : Count(directory, prefix + v1);
  };
  return {{"limit", count(".limit_in_bytes", ".max")},
          {"usage", count(".usage_in_bytes", ".current")},
          {"max", count(".max_usage_in_bytes", ".peak")},
          {"failcnt", count(".failcnt", ".events", "max")}};
}

// With memory, as v1 counts it.
json SwapV2(const CgroupDirectory& memory) {
  const auto sum = [&](const char* name) {
    const uint64_t resident = Count(memory, Cat("memory.", name));
    const uint64_t swapped = Count(memory, Cat("memory.swap.", name));
    return resident == kNoLimit || swapped == kNoLimit ? kNoLimit : resident + swapped;
  };
  return {{"limit", sum("max")},
          {"usage", sum("current")},
          {"failcnt", Count(memory, "memory.swap.events", "max")}};
}

json Memory(const CgroupDirectory& memory) {
  const bool v2 = memory.hierarchy.unified;
  json stats = {{"cache", Count(memory, "memory.stat", v2 ? "file" : "cache")},
                {"usage", Counter(memory, "memory")},
                {"swap", v2 ? SwapV2(memory) : Counter(memory, "memory.memsw")},
                {"kernel", Counter(memory, "memory.kmem")},
                {"kernelTCP", Counter(memory, "memory.kmem.tcp")}};
  for (const Words& row : Rows(memory, "memory.stat")) {
    if (row.size() == 2) stats["raw"][row[0]] = ToNumber(row[1]);
  }
  return stats;
}

json Pids(const CgroupDirectory& pids) {
  json stats = {{"current", Count(pids, "pids.current")}};
  if (const auto limit = pids.Number("pids.max"); limit > 0) {
    stats["limit"] = *limit - sandbox::kOwnTasks;
  }
  return stats;
}

json BlockIo(const CgroupDirectory& io) {
  constexpr const char* kBytes = "ioServiceBytesRecursive";
  constexpr const char* kRequests = "ioServicedRecursive";
  json stats = json::object();
  const auto add = [&](const char* list, const Words& row, const std::string& operation,
                       size_t at) {
    stats[list].push_back({{"major", ToNumber(row[0])},
                           {"minor", ToNumber(row[1])},
                           {"op", operation},
                           {"value", ToNumber(row[at])}});
  };
  for (const Words& row : Rows(io, "blkio.throttle.io_service_bytes_recursive")) {
    if (row.size() == 4) add(kBytes, row, row[2], 3);
  }
  for (const Words& row : Rows(io, "blkio.throttle.io_serviced_recursive")) {
    if (row.size() == 4) add(kRequests, row, row[2], 3);
  }
  for (const Words& row : Rows(io, "io.stat")) {
    for (size_t i = 2; i + 1 < row.size(); i += 2) {
      const char* operation = row[i][0] == 'r' ? "Read" : "Write";
      if (row[i] == "rbytes" || row[i] == "wbytes") add(kBytes, row, operation, i + 1);
      if (row[i] == "rios" || row[i] == "wios") add(kRequests, row, operation, i + 1);
    }
  }
  return stats;
}

json HugePages(const CgroupDirectory& huge) {
  json stats = json::object();
  for (const char* size : {"2MB", "1GB"}) {  // All that x86-64 has.
    const std::string prefix = Cat("hugetlb.", size);
    if (!huge.Number(prefix + (huge.hierarchy.unified ? ".current" : ".usage_in_bytes"))) continue;
    stats[size] = Counter(huge, prefix);
    stats[size].erase("limit");
  }
  return stats;
}

}  // namespace

absl::StatusOr<std::string> StatsJson(const sandbox::Cgroup& cgroup) {
  TRY_STATUS(cgroup.Processes());  // It may have gone.
  const auto from = [&](std::string_view controller, json (*read)(const CgroupDirectory&)) {
    const CgroupDirectory* directory = FindController(cgroup.directories(), controller);
    return directory != nullptr ? read(*directory) : json::object();
  };
  const bool cpuacct = FindController(cgroup.directories(), "cpuacct") != nullptr;
  const json stats = {{"cpu",
                       {{"usage", from(cpuacct ? "cpuacct" : "cgroup", CpuUsage)},
                        {"throttling", from("cpu", Throttling)}}},
                      {"cpuset", from("cpuset", Cpuset)},
                      {"memory", from("memory", Memory)},
                      {"pids", from("pids", Pids)},
                      {"blkio", from("io", BlockIo)},
                      {"hugetlb", from("hugetlb", HugePages)}};
  return stats.dump();
}

}  // namespace picket::oci
