#include "sandbox/cgroup/systemd.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/number_list.h"
#include "base/status.h"
#include "base/strings.h"
#include "policy/limits.h"
#include "sandbox/paths.h"

namespace picket::sandbox {
namespace {

constexpr uint64_t kInfinity = ~uint64_t{0};
constexpr uint64_t kDefaultPeriod = 100'000;
constexpr std::string_view kSlice = ".slice";

constexpr auto kPlainProperties = std::to_array<std::pair<std::string_view, const char*>>({
    {"cpu.shares", "CPUShares"},
    {"cpu.weight", "CPUWeight"},
    {"io.weight", "IOWeight"},
    {"memory.high", "MemoryHigh"},
    {"memory.limit_in_bytes", "MemoryLimit"},
    {"memory.low", "MemoryLow"},
    {"memory.max", "MemoryMax"},
    {"memory.min", "MemoryMin"},
    {"memory.swap.max", "MemorySwapMax"},
    {"pids.max", "TasksMax"},
});

// Rootless Podman runs us as root of a user namespace, and says where its user's bus is.
bool WantsUserManager() {
  if (geteuid() != 0) return true;
  if (getenv("XDG_RUNTIME_DIR") == nullptr && getenv("DBUS_SESSION_BUS_ADDRESS") == nullptr) {
    return false;
  }
  const Result<std::string> map = ReadCgroupFile("/proc/self/uid_map");
  const std::vector<std::string> fields =
      absl::StrSplit(map.ok() ? *map : "", absl::ByAnyChar(" \n"), absl::SkipEmpty());
  return fields.size() >= 3 && fields[1] != "0" && fields[2] == "1";
}

bool IsManaged(const Hierarchy& hierarchy) {
  const auto has = [&](const char* name) { return hierarchy.Has(name); };
  return hierarchy.unified ||
         std::ranges::any_of(
             std::array{"name=systemd", "blkio", "cpu", "cpuacct", "devices", "memory", "pids"},
             has);
}

std::optional<uint64_t> ToLimit(const std::string& text) {
  if (text == "max" || text == "-1") return kInfinity;
  if (uint64_t number = 0; absl::SimpleAtoi(text, &number)) return number;
  const std::optional<int64_t> bytes = policy::ParseBytes(text);
  return bytes ? std::optional<uint64_t>(*bytes) : std::nullopt;
}

std::vector<uint8_t> ToMask(const std::string& list) {
  std::vector<uint8_t> mask;
  for (const size_t bit : ParseNumberList(list)) {
    mask.resize(std::max(mask.size(), bit / 8 + 1));
    mask[bit / 8] |= 1U << (bit % 8);
  }
  return mask;
}

// "QUOTA PERIOD", as the settings leave them. Empty if they change neither.
std::vector<std::string> Bandwidth(const std::vector<Setting>& settings) {
  std::vector<std::string> both;
  for (const Setting& setting : settings) {
    const bool period = setting.file == "cpu.cfs_period_us";
    if (!period && setting.file != "cpu.cfs_quota_us" && setting.file != "cpu.max") continue;
    if (both.empty()) {
      const CgroupDirectory& cpu = *setting.directory;
      const Result<std::string> joined = cpu.Read("cpu.max");
      both = absl::StrSplit(joined.ok()
                                ? *joined
                                : Cat(cpu.Number("cpu.cfs_quota_us").value_or(-1), " ",
                                      cpu.Number("cpu.cfs_period_us").value_or(kDefaultPeriod)),
                            ' ');
      both.resize(2);
    }
    const std::vector<std::string> given = absl::StrSplit(setting.value, absl::MaxSplits(' ', 1));
    both[period ? 1 : 0] = given[0];
    if (given.size() == 2) both[1] = given[1];
  }
  return both;
}

void AddBandwidth(const std::vector<std::string>& both, UnitProperties& properties) {
  if (both.empty()) return;
  const std::optional<uint64_t> quota = ToLimit(both[0]);
  const std::optional<uint64_t> period = ToLimit(both[1]);
  if (!quota || !period || period == 0) return;  // The kernel will refuse them.
  properties["CPUQuotaPeriodUSec"] = *period;
  // A unit's file holds whole percents, so anything finer would change at a reload.
  properties["CPUQuotaPerSecUSec"] =
      quota == kInfinity ? kInfinity : (*quota * 100 + *period - 1) / *period * 10'000;
}

}  // namespace

UnitProperties PropertiesFor(const std::vector<Setting>& settings) {
  UnitProperties properties;
  for (const Setting& setting : settings) {
    const std::optional<uint64_t> number = ToLimit(setting.value);
    for (const auto& [file, name] : kPlainProperties) {
      if (setting.file == file && number) properties[name] = *number;
    }
    if (setting.file == "blkio.bfq.weight" && number) {
      // From BFQ's scale, on which 100 is the default, to the one on which 500 is.
      properties["BlockIOWeight"] = std::min<uint64_t>(*number * 5, 1000);
    }
    if (!setting.directory->hierarchy.unified) continue;
    if (setting.file == "io.bfq.weight" && number) {
      properties["IOWeight"] = *number <= 100 ? *number : 100 + (*number - 100) * 11;
    }
    if (setting.file == "cpu.idle" && number == 1) properties["CPUWeight"] = uint64_t{0};
    if (setting.file == "cpuset.cpus") properties["AllowedCPUs"] = ToMask(setting.value);
    if (setting.file == "cpuset.mems") properties["AllowedMemoryNodes"] = ToMask(setting.value);
  }
  AddBandwidth(Bandwidth(settings), properties);
  return properties;
}

absl::StatusOr<Scope> Scope::Parse(const std::string& text, bool user) {
  const auto refuse = [&text](std::string_view why) {
    return absl::InvalidArgumentError(Cat("linux.cgroupsPath: '", text, "' ", why));
  };
  const auto plain = [](char c) { return absl::ascii_isgraph(c) && c != '/'; };
  const std::vector<std::string> parts = absl::StrSplit(text, ':');
  if (parts.size() != 3 || parts[2].empty() || !std::ranges::all_of(text, plain)) {
    return refuse("must be SLICE:PREFIX:NAME with --systemd-cgroup");
  }
  if (parts[2].ends_with(kSlice)) return refuse("names a slice; a container needs a scope");
  Scope scope{user, parts[0], Cat(parts[1], "-", parts[2], ".scope")};
  if (scope.slice.empty()) scope.slice = user ? "user.slice" : "system.slice";
  if (scope.slice == "-" || scope.slice == "-.slice") return Scope{user, "-.slice", scope.unit};
  const std::string between_dashes = Cat("-", scope.slice.substr(0, scope.slice.rfind('.')), "-");
  if (!scope.slice.ends_with(kSlice) || between_dashes.find("--") != std::string::npos) {
    return refuse("must start with the name of a slice, such as system.slice");
  }
  return scope;
}

std::string Scope::CgroupPath() const {
  if (slice == "-.slice") return "/" + unit;
  std::string path;
  for (size_t dash = slice.find('-'); dash != std::string::npos; dash = slice.find('-', dash + 1)) {
    path += Cat("/", slice.substr(0, dash), kSlice);
  }
  return Cat(path, "/", slice, "/", unit);
}

absl::StatusOr<std::unique_ptr<Cgroup>> SystemdCgroup::Locate(const CgroupPlace& place) {
  Scope scope = TRY_STATUS(
      Scope::Parse(place.path.empty() ? ":picket:" + place.name : place.path, WantsUserManager()));
  const std::string root = TRY_STATUS(TRY_STATUS(ServiceManager::Connect(scope.user)).RootCgroup());
  std::vector<CgroupDirectory> directories;
  for (const Hierarchy& hierarchy : TRY_STATUS(FindHierarchies())) {
    CgroupDirectory directory = DirectoryIn(hierarchy, root + scope.CgroupPath());
    if (!MayCreate(directory)) continue;
    if (IsManaged(hierarchy)) directory.base = Parent(directory.path);
    directories.push_back(std::move(directory));
  }
  return std::make_unique<SystemdCgroup>(std::move(scope), std::move(directories));
}

std::string SystemdCgroup::Save() const {
  return Cat(DirectCgroup::Save(), "scope\t", scope_.user ? "user" : "system", "\t", scope_.slice,
             "\t", scope_.unit, "\n");
}

absl::Status SystemdCgroup::Create(pid_t pid, const Resources& resources) {
  TRY_STATUS(CheckUnused());
  UnitProperties properties = PropertiesFor(TRY_STATUS(PlanSettings(resources, directories())));
  properties.insert({{"Description", std::string("Picket sandbox")},
                     {"Slice", scope_.slice},
                     {"PIDs", std::vector<uint32_t>{static_cast<uint32_t>(pid)}},
                     {"Delegate", true},
                     {"DefaultDependencies", false},
                     {"CollectMode", std::string("inactive-or-failed")},
                     {"CPUAccounting", true},
                     {"IOAccounting", true},
                     {"MemoryAccounting", true},
                     {"TasksAccounting", true}});
  TRY_STATUS(
      TRY_STATUS(ServiceManager::Connect(scope_.user)).StartTransient(scope_.unit, properties));
  return Enter(pid, resources);
}

// The files first, so that the unit never holds what the kernel has refused.
absl::Status SystemdCgroup::Update(const Resources& resources) {
  ServiceManager manager = TRY_STATUS(ServiceManager::Connect(scope_.user));
  const UnitProperties properties =
      PropertiesFor(TRY_STATUS(PlanSettings(resources, directories())));
  TRY_STATUS(DirectCgroup::Update(resources));
  TRY_STATUS(manager.SetProperties(scope_.unit, properties));
  return DirectCgroup::Update(resources);  // systemd resets the files that it has no property for.
}

absl::Status SystemdCgroup::Destroy() {
  TRY_STATUS(DirectCgroup::Destroy());
  // systemd would drop the empty scope by itself, but its name may be wanted again at once.
  absl::StatusOr<ServiceManager> manager = ServiceManager::Connect(scope_.user);
  if (!manager.ok()) return absl::OkStatus();  // It has gone, and its units with it.
  const absl::Status stopped = manager->Stop(scope_.unit);
  return absl::IsNotFound(stopped) ? absl::OkStatus() : stopped;
}

}  // namespace picket::sandbox
