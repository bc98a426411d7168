#include "runsc-shim/resources.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/status.h"
#include "base/strings.h"
#include "policy/limits.h"

namespace picket::oci {
namespace {

using sandbox::Resources;
using Number = Resources::Number;

// Engines write "no limit" as -1, or as the largest number of the field's type.
Number Integer(const Field& field) {
  if (!field.present()) return std::nullopt;
  if (field.IsAtLeast(INT64_MAX)) return -1;
  return field.SignedNumber(-1, INT64_MAX);
}

// Docker writes 0 for what is unset.
Number NonZero(const Field& field) {
  const Number number = Integer(field);
  return number == 0 ? std::nullopt : number;
}

int64_t RequiredInteger(const Field& field) { return Integer(field.Required()).value_or(0); }

// Fit to be part of a file's name, or one word of its value.
std::string Word(const Field& field, const std::string& text) {
  const auto plain = [](char c) { return absl::ascii_isgraph(c) && c != '/'; };
  if (text.empty() || !std::ranges::all_of(text, plain)) field.Refuse("is not a valid name");
  return text;
}

void ReadMemory(const Field& memory, Resources& resources) {
  resources.memory = NonZero(memory["limit"]);
  resources.memory_and_swap = NonZero(memory["swap"]);
  resources.memory_reservation = NonZero(memory["reservation"]);
  resources.tcp_memory = NonZero(memory["kernelTCP"]);
  resources.disable_oom_killer = memory["disableOOMKiller"].Flag();
  resources.check_before_update = memory["checkBeforeUpdate"].Flag();
  if (const Number swappiness = Integer(memory["swappiness"]); swappiness >= 0) {
    resources.swappiness = swappiness;
  }
  if (resources.memory > 0 && resources.memory_and_swap > 0 &&
      resources.memory_and_swap < resources.memory) {
    memory["swap"].Refuse("includes memory, so it must be at least memory.limit");
  }
  if (Integer(memory["kernel"]) > 0) {
    memory["kernel"].Refuse("Linux no longer has this limit; memory.limit covers kernel memory");
  }
  if (const Field nested = memory["useHierarchy"]; nested.present() && !nested.Flag())
    nested.Refuse("Linux always does");
}

void ReadCpu(const Field& cpu, Resources& resources) {
  resources.cpu_shares = NonZero(cpu["shares"]);
  resources.cpu_quota = NonZero(cpu["quota"]);
  resources.cpu_period = NonZero(cpu["period"]);
  resources.cpu_burst = Integer(cpu["burst"]);
  resources.cpu_idle = Integer(cpu["idle"]);
  resources.realtime_runtime = NonZero(cpu["realtimeRuntime"]);
  resources.realtime_period = NonZero(cpu["realtimePeriod"]);
  resources.cpus = cpu["cpus"].Text();
  resources.memory_nodes = cpu["mems"].Text();
}

std::string ReadDevice(const Field& entry) {
  return Cat(RequiredInteger(entry["major"]), ":", RequiredInteger(entry["minor"]));
}

Resources::Table Rates(const Field& list) {
  Resources::Table rates;
  for (const Field& entry : list.Items()) {
    rates[ReadDevice(entry)] = std::max<int64_t>(RequiredInteger(entry["rate"]), 0);
  }
  return rates;
}

Number Weight(const Field& parent) {
  if (NonZero(parent["leafWeight"])) parent["leafWeight"].Refuse("Linux no longer has it");
  const Number weight = NonZero(parent["weight"]);
  if (weight && (weight < 10 || weight > 1000)) parent["weight"].Refuse("must be from 10 to 1000");
  return weight;
}

void ReadBlockIo(const Field& io, Resources& resources) {
  resources.io_weight = Weight(io);
  for (const Field& entry : io["weightDevice"].OptionalItems()) {
    if (const Number weight = Weight(entry)) resources.device_weights[ReadDevice(entry)] = *weight;
  }
  resources.read_bytes = Rates(io["throttleReadBpsDevice"]);
  resources.write_bytes = Rates(io["throttleWriteBpsDevice"]);
  resources.reads = Rates(io["throttleReadIOPSDevice"]);
  resources.writes = Rates(io["throttleWriteIOPSDevice"]);
}

Resources::Table NamedNumbers(const Field& list, const char* name, const char* number) {
  Resources::Table table;
  for (const Field& entry : list.Items()) {
    table[Word(entry[name], entry[name].Text())] = RequiredInteger(entry[number]);
  }
  return table;
}

void ReadRdma(const Field& rdma, Resources& resources) {
  for (const auto& [name, device] : rdma.Members()) {
    Word(device, name);
    if (const Number count = Integer(device["hcaHandles"])) resources.rdma_handles[name] = *count;
    if (const Number count = Integer(device["hcaObjects"])) resources.rdma_objects[name] = *count;
  }
}

void ReadUnified(const Field& unified, Resources& resources) {
  for (const auto& [file, given] : unified.Members()) {
    const Field field = unified[file];  // Named as PlanSettings names it.
    const std::string value = field.Text();
    if (file.starts_with("cgroup.") && !file.starts_with("cgroup.max.") &&
        file != "cgroup.pressure") {
      field.Refuse("is not a limit");
    } else if (int64_t count = 0; file == "pids.max" && absl::SimpleAtoi(value, &count)) {
      resources.pids = count;  // So that Picket's own tasks come on top.
    } else {
      resources.unified[Word(field, file)] = value;
    }
  }
}

// The guest can open only devices that runc allows whatever the rules say, so no rule has anything
// to take away.
void CheckDevices(const Field& rules) {
  for (const Field& rule : rules.OptionalItems()) {
    rule["allow"].Flag();
    Integer(rule["major"]);
    Integer(rule["minor"]);
    const std::string type = rule["type"].Text();
    if (!type.empty() && type != "a" && type != "b" && type != "c") {
      rule["type"].Refuse("must be a, b or c");
    }
    if (rule["access"].Text().find_first_not_of("rwm") != std::string::npos) {
      rule["access"].Refuse("must be made of r, w and m");
    }
  }
}

struct Flag {
  const char* name;
  const char* help;
  Number Resources::*number = nullptr;
  std::string Resources::*text = nullptr;
};

constexpr auto kFlags = std::to_array<Flag>({
    {"blkio-weight", "Weight for block devices, from 10 to 1000", &Resources::io_weight},
    {"cpu-burst", "Microseconds of unused quota that may be saved up", &Resources::cpu_burst},
    {"cpu-idle", "1 to run only when nothing else would", &Resources::cpu_idle},
    {"cpu-period", "Microseconds in a period of the quota", &Resources::cpu_period},
    {"cpu-quota", "Microseconds of CPU time in each period, or -1", &Resources::cpu_quota},
    {"cpu-rt-period", "Microseconds in a real-time period", &Resources::realtime_period},
    {"cpu-rt-runtime", "Microseconds of real-time work in each", &Resources::realtime_runtime},
    {"cpu-share", "CPU weight against other containers", &Resources::cpu_shares},
    {"cpuset-cpus", "CPUs to run on, such as 0-3,8", nullptr, &Resources::cpus},
    {"cpuset-mems", "Memory nodes to use", nullptr, &Resources::memory_nodes},
    {"memory", "Memory limit, such as 512M, or -1", &Resources::memory},
    {"memory-reservation", "Memory to keep under pressure", &Resources::memory_reservation},
    {"memory-swap", "Limit on memory and swap together, or -1", &Resources::memory_and_swap},
    {"pids-limit", "Most processes and threads, or -1", &Resources::pids},
});

}  // namespace

Resources ReadResources(const Field& top) {
  Resources resources;
  ReadMemory(top["memory"], resources);
  ReadCpu(top["cpu"], resources);
  ReadBlockIo(top["blockIO"], resources);
  resources.pids = NonZero(top["pids"]["limit"]);
  resources.huge_pages = NamedNumbers(top["hugepageLimits"], "pageSize", "limit");
  resources.network_class = NonZero(top["network"]["classID"]);
  resources.network_priorities = NamedNumbers(top["network"]["priorities"], "name", "priority");
  ReadRdma(top["rdma"], resources);
  ReadUnified(top["unified"], resources);
  CheckDevices(top["devices"]);
  return resources;
}

absl::StatusOr<Resources> ReadResources(std::string_view text, std::string_view file_name) {
  Document document(text, file_name, "linux.resources");
  Resources resources = ReadResources(document.root());
  TRY_STATUS(document.status());
  return resources;
}

const std::map<std::string, std::string>& ResourceFlags() {
  static const auto kHelp = [] {
    std::map<std::string, std::string> help;
    for (const Flag& flag : kFlags) help[flag.name] = flag.help;
    return help;
  }();
  return kHelp;
}

absl::Status SetResourceFlag(const std::string& name, const std::string& value,
                             Resources& resources) {
  const auto* flag = std::ranges::find(kFlags, name, &Flag::name);
  if (flag == kFlags.end()) return absl::InvalidArgumentError(Cat("--", name, ": no such flag"));
  if (flag->text != nullptr) {
    resources.*flag->text = value;
    return absl::OkStatus();
  }
  const bool bytes = name.starts_with("memory");
  Number number = bytes ? policy::ParseBytes(value) : std::nullopt;
  if (int64_t plain = 0; absl::SimpleAtoi(value, &plain) && plain >= -1) number = plain;
  if (!number) {
    return absl::InvalidArgumentError(
        Cat("--", name, ": '", value, "' is not ", bytes ? "a size such as 512M" : "a number"));
  }
  if (number != 0 || name == "cpu-burst" || name == "cpu-idle") resources.*flag->number = number;
  return absl::OkStatus();
}

}  // namespace picket::oci
