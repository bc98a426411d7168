#include "runsc-shim/resources.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/status.h"
#include "base/strings.h"
#include "policy/limits.h"

namespace picket::oci {
namespace {

using nlohmann::json;
using sandbox::Resources;
using Number = Resources::Number;

// A place in `linux.resources`, which may be absent. The first error goes to the shared status.
class Field {
 public:
  Field(const json* value, std::string name, absl::Status& status)
      : value_(value != nullptr && !value->is_null() ? value : nullptr),
        name_(std::move(name)),
        status_(status) {}

  void Refuse(std::string_view why) const {
    status_.Update(absl::InvalidArgumentError(Cat(name_, ": ", why)));
  }

  Field operator[](const std::string& key) const {
    const bool found = Is(&json::is_object, "an object") && value_->contains(key);
    return {found ? &(*value_)[key] : nullptr, Cat(name_, ".", key), status_};
  }

  std::vector<std::string> Keys() const {
    std::vector<std::string> keys;
    if (!Is(&json::is_object, "an object")) return keys;
    for (auto item = value_->begin(); item != value_->end(); ++item) keys.push_back(item.key());
    return keys;
  }

  std::vector<Field> Elements() const {
    std::vector<Field> elements;
    if (!Is(&json::is_array, "an array")) return elements;
    for (const json& element : *value_) {
      elements.emplace_back(&element, Cat(name_, "[", elements.size(), "]"), status_);
    }
    return elements;
  }

  // Engines write "no limit" as -1, or as the largest number of the field's type.
  Number Integer() const {
    if (!Is(&json::is_number_integer, "a whole number")) return std::nullopt;
    const auto number = value_->get<int64_t>();
    if (number < -1 && !value_->is_number_unsigned()) Refuse("must be -1 or more");
    return number < 0 || number == std::numeric_limits<int64_t>::max() ? -1 : number;
  }

  // Docker writes 0 for what is unset.
  Number NonZero() const {
    const Number number = Integer();
    return number == 0 ? std::nullopt : number;
  }

  int64_t Required() const {
    if (value_ == nullptr) Refuse("is missing");
    return Integer().value_or(0);
  }

  std::string Text() const {
    return Is(&json::is_string, "a string") ? value_->get<std::string>() : "";
  }

  bool Flag(bool otherwise = false) const {
    return Is(&json::is_boolean, "true or false") ? value_->get<bool>() : otherwise;
  }

 private:
  bool Is(bool (json::*test)() const noexcept, std::string_view kind) const {
    if (value_ == nullptr) return false;
    if (!(value_->*test)()) Refuse(Cat("must be ", kind));
    return (value_->*test)();
  }

  const json* value_;
  std::string name_;
  absl::Status& status_;
};

// Fit to be part of a file's name, or one word of its value.
std::string Word(const Field& field, const std::string& text) {
  const auto plain = [](char c) { return absl::ascii_isgraph(c) && c != '/'; };
  if (text.empty() || !std::ranges::all_of(text, plain)) field.Refuse("is not a valid name");
  return text;
}

void ReadMemory(const Field& memory, Resources& resources) {
  resources.memory = memory["limit"].NonZero();
  resources.memory_and_swap = memory["swap"].NonZero();
  resources.memory_reservation = memory["reservation"].NonZero();
  resources.tcp_memory = memory["kernelTCP"].NonZero();
  resources.disable_oom_killer = memory["disableOOMKiller"].Flag();
  resources.check_before_update = memory["checkBeforeUpdate"].Flag();
  if (const Number swappiness = memory["swappiness"].Integer(); swappiness >= 0) {
    resources.swappiness = swappiness;
  }
  if (resources.memory > 0 && resources.memory_and_swap > 0 &&
      resources.memory_and_swap < resources.memory) {
    memory["swap"].Refuse("includes memory, so it must be at least memory.limit");
  }
  if (memory["kernel"].Integer() > 0) {
    memory["kernel"].Refuse("Linux no longer has this limit; memory.limit covers kernel memory");
  }
  if (!memory["useHierarchy"].Flag(true)) memory["useHierarchy"].Refuse("Linux always does");
}

void ReadCpu(const Field& cpu, Resources& resources) {
  resources.cpu_shares = cpu["shares"].NonZero();
  resources.cpu_quota = cpu["quota"].NonZero();
  resources.cpu_period = cpu["period"].NonZero();
  resources.cpu_burst = cpu["burst"].Integer();
  resources.cpu_idle = cpu["idle"].Integer();
  resources.realtime_runtime = cpu["realtimeRuntime"].NonZero();
  resources.realtime_period = cpu["realtimePeriod"].NonZero();
  resources.cpus = cpu["cpus"].Text();
  resources.memory_nodes = cpu["mems"].Text();
}

std::string ReadDevice(const Field& entry) {
  return Cat(entry["major"].Required(), ":", entry["minor"].Required());
}

Resources::Table Rates(const Field& list) {
  Resources::Table rates;
  for (const Field& entry : list.Elements()) {
    rates[ReadDevice(entry)] = std::max<int64_t>(entry["rate"].Required(), 0);
  }
  return rates;
}

Number Weight(const Field& parent) {
  if (parent["leafWeight"].NonZero()) parent["leafWeight"].Refuse("Linux no longer has it");
  const Number weight = parent["weight"].NonZero();
  if (weight && (weight < 10 || weight > 1000)) parent["weight"].Refuse("must be from 10 to 1000");
  return weight;
}

void ReadBlockIo(const Field& io, Resources& resources) {
  resources.io_weight = Weight(io);
  for (const Field& entry : io["weightDevice"].Elements()) {
    if (const Number weight = Weight(entry)) resources.device_weights[ReadDevice(entry)] = *weight;
  }
  resources.read_bytes = Rates(io["throttleReadBpsDevice"]);
  resources.write_bytes = Rates(io["throttleWriteBpsDevice"]);
  resources.reads = Rates(io["throttleReadIOPSDevice"]);
  resources.writes = Rates(io["throttleWriteIOPSDevice"]);
}

Resources::Table NamedNumbers(const Field& list, const char* name, const char* number) {
  Resources::Table table;
  for (const Field& entry : list.Elements()) {
    table[Word(entry[name], entry[name].Text())] = entry[number].Required();
  }
  return table;
}

void ReadRdma(const Field& rdma, Resources& resources) {
  for (const std::string& name : rdma.Keys()) {
    const Field device = rdma[name];
    Word(device, name);
    if (const Number count = device["hcaHandles"].Integer()) resources.rdma_handles[name] = *count;
    if (const Number count = device["hcaObjects"].Integer()) resources.rdma_objects[name] = *count;
  }
}

void ReadUnified(const Field& unified, Resources& resources) {
  for (const std::string& file : unified.Keys()) {
    const Field field = unified[file];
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
  for (const Field& rule : rules.Elements()) {
    rule["allow"].Flag();
    rule["major"].Integer();
    rule["minor"].Integer();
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

absl::StatusOr<Resources> ReadResources(std::string_view text) {
  const json document = json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (document.is_discarded()) return absl::InvalidArgumentError("linux.resources: not valid JSON");
  absl::Status status;
  const Field top(&document, "linux.resources", status);
  Resources resources;
  ReadMemory(top["memory"], resources);
  ReadCpu(top["cpu"], resources);
  ReadBlockIo(top["blockIO"], resources);
  resources.pids = top["pids"]["limit"].NonZero();
  resources.huge_pages = NamedNumbers(top["hugepageLimits"], "pageSize", "limit");
  resources.network_class = top["network"]["classID"].NonZero();
  resources.network_priorities = NamedNumbers(top["network"]["priorities"], "name", "priority");
  ReadRdma(top["rdma"], resources);
  ReadUnified(top["unified"], resources);
  CheckDevices(top["devices"]);
  TRY_STATUS(status);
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
