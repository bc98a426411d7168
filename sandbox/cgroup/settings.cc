#include "sandbox/cgroup/settings.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/strings.h"

namespace picket::sandbox {
namespace {

using Number = Resources::Number;

// The most that pids.max takes.
constexpr int64_t kMaxPids = int64_t{4} << 20;

std::string OrMax(int64_t value) { return value < 0 ? "max" : Cat(value); }

// runc's curve, which joins the least, the default and the most of the two scales.
int64_t CpuWeight(int64_t shares) {
  if (shares <= 2) return 1;
  if (shares >= 262144) return 10000;
  const double bits = std::log2(static_cast<double>(shares));
  return std::llround(std::ceil(std::pow(10, (bits - 1) * (bits + 126) / 612)));
}

// From 10-1000 to 1-10000.
int64_t IoWeight(int64_t weight) { return 1 + (weight - 10) * 9999 / 990; }

class Planner {
 public:
  Planner(const Resources& resources, const std::vector<CgroupDirectory>& directories)
      : wanted_(resources), directories_(directories) {}

  absl::StatusOr<std::vector<Setting>> Plan() && {
    Use("memory") ? MemoryV2() : MemoryV1();
    Use("cpu") ? CpuV2() : CpuV1();
    Use("io") ? IoV2() : IoV1();
    Cpuset();
    Pids();
    HugePages();
    Network();
    Unified();
    TRY_STATUS(status_);
    return std::move(settings_);
  }

 private:
  // Chooses the controller for what follows. True if it is v2's.
  bool Use(std::string_view controller) {
    controller_ = controller;
    directory_ = FindController(directories_, controller);
    return directory_ != nullptr && directory_->hierarchy.unified;
  }

  void Refuse(std::string_view field, std::string_view why) {
    status_.Update(absl::FailedPreconditionError(Cat("linux.resources.", field, ": ", why)));
  }

  Setting& Add(std::string_view field, std::string_view file, std::string value) {
    if (directory_ == nullptr) {
      Refuse(field, Cat("there is no ", controller_, " controller that this user may write to"));
    }
    return settings_.emplace_back(
        Setting{std::string(field), directory_, std::string(file), std::move(value)});
  }

  void AddNumber(std::string_view field, std::string_view file, Number value) {
    if (value) Add(field, file, Cat(*value));
  }

  void AddLimit(std::string_view field, std::string_view file, Number value) {
    if (value) Add(field, file, OrMax(*value));
  }

  void AddTable(std::string_view field, std::string_view file, const Resources::Table& table) {
    for (const auto& [key, value] : table) Add(field, file, Cat(key, " ", value));
  }

  // Lifting the limit on memory lifts that on swap too.
  Number MemoryAndSwap() const {
    return wanted_.memory == -1 && !wanted_.memory_and_swap ? -1 : wanted_.memory_and_swap;
  }

  void MemoryV1() {
    AddNumber("memory.limit", "memory.limit_in_bytes", wanted_.memory);
    if (const Number both = MemoryAndSwap()) {
      Add("memory.swap", "memory.memsw.limit_in_bytes", Cat(*both)).optional =
          both == -1 || both == wanted_.memory;
    }
    AddNumber("memory.reservation", "memory.soft_limit_in_bytes", wanted_.memory_reservation);
    AddNumber("memory.kernelTCP", "memory.kmem.tcp.limit_in_bytes", wanted_.tcp_memory);
    AddNumber("memory.swappiness", "memory.swappiness", wanted_.swappiness);
    if (wanted_.disable_oom_killer) Add("memory.disableOOMKiller", "memory.oom_control", "1");
  }

  void MemoryV2() {
    if (wanted_.check_before_update && wanted_.memory > 0 &&
        directory_->Number("memory.current") > wanted_.memory) {
      Refuse("memory.limit", "more than that is in use");
    }
    if (const Number both = MemoryAndSwap()) SwapV2(*both);
    AddLimit("memory.limit", "memory.max", wanted_.memory);
    AddLimit("memory.reservation", "memory.low", wanted_.memory_reservation);
    if (wanted_.tcp_memory > 0) Refuse("memory.kernelTCP", kOnlyV1);
    if (wanted_.swappiness) Refuse("memory.swappiness", kOnlyV1);
    if (wanted_.disable_oom_killer) Refuse("memory.disableOOMKiller", kOnlyV1);
  }

  // v2 counts swap alone.
  void SwapV2(int64_t both) {
    const int64_t memory =
        wanted_.memory ? *wanted_.memory : directory_->Number("memory.max").value_or(-1);
    if (both >= 0 && (memory < 0 || both < memory)) {
      return Refuse("memory.swap", "it includes memory, so it needs a memory.limit no larger");
    }
    const int64_t swap = both < 0 ? -1 : both - memory;
    Add("memory.swap", "memory.swap.max", OrMax(swap)).optional = swap <= 0;
  }

  void CpuV1() {
    AddNumber("cpu.shares", "cpu.shares", wanted_.cpu_shares);
    AddNumber("cpu.period", "cpu.cfs_period_us", wanted_.cpu_period);
    AddNumber("cpu.quota", "cpu.cfs_quota_us", wanted_.cpu_quota);
    AddNumber("cpu.burst", "cpu.cfs_burst_us", wanted_.cpu_burst);
    AddNumber("cpu.realtimePeriod", "cpu.rt_period_us", wanted_.realtime_period);
    AddNumber("cpu.realtimeRuntime", "cpu.rt_runtime_us", wanted_.realtime_runtime);
    AddNumber("cpu.idle", "cpu.idle", wanted_.cpu_idle);
  }

  void CpuV2() {
    if (wanted_.cpu_shares) Add("cpu.shares", "cpu.weight", Cat(CpuWeight(*wanted_.cpu_shares)));
    if (wanted_.cpu_quota || wanted_.cpu_period) {
      const int64_t quota =
          wanted_.cpu_quota ? *wanted_.cpu_quota : directory_->Number("cpu.max").value_or(-1);
      Add(wanted_.cpu_quota ? "cpu.quota" : "cpu.period", "cpu.max",
          wanted_.cpu_period ? Cat(OrMax(quota), " ", *wanted_.cpu_period) : OrMax(quota));
    }
    AddNumber("cpu.burst", "cpu.max.burst", wanted_.cpu_burst);
    AddNumber("cpu.idle", "cpu.idle", wanted_.cpu_idle);
    if (wanted_.realtime_period) Refuse("cpu.realtimePeriod", kOnlyV1);
    if (wanted_.realtime_runtime) Refuse("cpu.realtimeRuntime", kOnlyV1);
  }

  // Weights are the BFQ scheduler's, or else v2's own.
  void Weights(std::string_view file, std::string_view device_file) {
    const auto add = [&](std::string_view field, std::string_view to, const std::string& prefix,
                         int64_t weight) {
      Setting& setting = Add(field, to, Cat(prefix, weight));
      setting.other_file = "io.weight";
      setting.other_value = Cat(prefix, IoWeight(weight));
    };
    if (wanted_.io_weight) add("blockIO.weight", file, "", *wanted_.io_weight);
    for (const auto& [device, weight] : wanted_.device_weights) {
      add("blockIO.weightDevice", device_file, device + " ", weight);
    }
  }

  void IoV1() {
    Weights("blkio.bfq.weight", "blkio.bfq.weight_device");
    AddTable(kReadBytes, "blkio.throttle.read_bps_device", wanted_.read_bytes);
    AddTable(kWriteBytes, "blkio.throttle.write_bps_device", wanted_.write_bytes);
    AddTable(kReads, "blkio.throttle.read_iops_device", wanted_.reads);
    AddTable(kWrites, "blkio.throttle.write_iops_device", wanted_.writes);
  }

  void IoV2() {
    Weights("io.bfq.weight", "io.bfq.weight");
    const auto add = [&](std::string_view field, const char* key, const Resources::Table& rates) {
      for (const auto& [device, rate] : rates) {
        Add(field, "io.max", Cat(device, " ", key, "=", OrMax(rate == 0 ? -1 : rate)));
      }
    };
    add(kReadBytes, "rbps", wanted_.read_bytes);
    add(kWriteBytes, "wbps", wanted_.write_bytes);
    add(kReads, "riops", wanted_.reads);
    add(kWrites, "wiops", wanted_.writes);
  }

  void Cpuset() {
    Use("cpuset");
    if (!wanted_.cpus.empty()) Add("cpu.cpus", "cpuset.cpus", wanted_.cpus);
    if (!wanted_.memory_nodes.empty()) Add("cpu.mems", "cpuset.mems", wanted_.memory_nodes);
  }

  void Pids() {
    Use("pids");
    if (!wanted_.pids) return;
    const bool unlimited = *wanted_.pids < 0 || *wanted_.pids > kMaxPids - kOwnTasks;
    AddLimit("pids.limit", "pids.max", unlimited ? -1 : *wanted_.pids + kOwnTasks);
  }

  void HugePages() {
    const bool v2 = Use("hugetlb");
    const char* suffix = v2 ? ".max" : ".limit_in_bytes";
    for (const auto& [size, limit] : wanted_.huge_pages) {
      const std::string value = v2 ? OrMax(limit) : Cat(limit);
      Add("hugepageLimits", Cat("hugetlb.", size, suffix), value);
      Add("hugepageLimits", Cat("hugetlb.", size, ".rsvd", suffix), value).optional = true;
    }
  }

  void Network() {
    Use("net_cls");
    AddNumber("network.classID", "net_cls.classid", wanted_.network_class);
    Use("net_prio");
    AddTable("network.priorities", "net_prio.ifpriomap", wanted_.network_priorities);
    Use("rdma");
    for (const auto& [device, count] : wanted_.rdma_handles) {
      Add("rdma", "rdma.max", Cat(device, " hca_handle=", OrMax(count)));
    }
    for (const auto& [device, count] : wanted_.rdma_objects) {
      Add("rdma", "rdma.max", Cat(device, " hca_object=", OrMax(count)));
    }
  }

  void Unified() {
    for (const auto& [file, text] : wanted_.unified) {
      const std::string field = "unified." + file;
      const std::string controller = file.substr(0, file.find('.'));
      if (!Use(controller)) Refuse(field, Cat("cgroup v2 has no ", controller, " controller here"));
      // The kernel takes a line at each write.
      for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
        Add(field, file, std::string(line));
      }
    }
  }

  static constexpr std::string_view kOnlyV1 = "cgroup v2 has no such setting";
  static constexpr std::string_view kReadBytes = "blockIO.throttleReadBpsDevice";
  static constexpr std::string_view kWriteBytes = "blockIO.throttleWriteBpsDevice";
  static constexpr std::string_view kReads = "blockIO.throttleReadIOPSDevice";
  static constexpr std::string_view kWrites = "blockIO.throttleWriteIOPSDevice";

  const Resources& wanted_;
  const std::vector<CgroupDirectory>& directories_;
  std::string controller_;
  const CgroupDirectory* directory_ = nullptr;
  std::vector<Setting> settings_;
  absl::Status status_;
};

Result<> Write(const Setting& setting) {
  const Result<> written = setting.directory->Write(setting.file, setting.value);
  if (!written.Is(ENOENT)) return written;
  if (setting.optional) return Ok{};
  if (setting.other_file.empty()) return written;
  return setting.directory->Write(setting.other_file, setting.other_value);
}

absl::Status Describe(const Setting& setting, Errno error) {
  const std::string field = Cat("linux.resources.", setting.field, ": ");
  if (error == Errno{ENOENT}) {
    return absl::FailedPreconditionError(
        Cat(field, setting.directory->path, " has no ", setting.file,
            ": the kernel lacks it, or its controller is not delegated"));
  }
  if (error == Errno{EBUSY} && setting.file.starts_with("memory.")) {
    return absl::FailedPreconditionError(field + "more than that is in use");
  }
  return ErrnoStatus(error, Cat(field, "cannot set ", setting.file, " to ", setting.value));
}

}  // namespace

absl::StatusOr<std::vector<Setting>> PlanSettings(const Resources& resources,
                                                  const std::vector<CgroupDirectory>& directories) {
  return Planner(resources, directories).Plan();
}

// The kernel checks pairs against each other at every write (memory and swap, quota and period,
// quota and burst, shares and idle), so which must go first depends on the old values. One of the
// two orders always works, and a second try of what was refused gives the other.
absl::Status ApplySettings(const std::vector<Setting>& settings) {
  std::vector<const Setting*> refused;
  for (const Setting& setting : settings) {
    const Result<> written = Write(setting);
    if (written.Is(EINVAL)) {
      refused.push_back(&setting);
    } else if (!written.ok()) {
      return Describe(setting, written.error());
    }
  }
  for (const Setting* setting : refused) {
    const Result<> written = Write(*setting);
    if (!written.ok()) return Describe(*setting, written.error());
  }
  return absl::OkStatus();
}

}  // namespace picket::sandbox
