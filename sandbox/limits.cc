#include "sandbox/limits.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/fd.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/cgroup/direct.h"
#include "sandbox/child.h"
#include "sandbox/id_maps.h"
#include "sandbox/paths.h"
#include "wire/control.pb.h"

namespace picket::sandbox {
namespace {

constexpr std::string_view kPrefix = "picket-run-";
constexpr int64_t kPeriod = 100'000;

// The host's root is exempt, and is the guest's user in a user namespace that has no other.
bool ProcessLimitBinds() {
  if (const absl::StatusOr<IdMaps> maps = CurrentIdMaps(); maps.ok() && maps->privileged) {
    return true;
  }
  absl::StatusOr<Child> trial = Child::Start([] {
    const rlimit none{0, 0};
    if (setrlimit(RLIMIT_NPROC, &none) != 0) return 1;
    return syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) < 0 && errno == EAGAIN ? 0 : 1;
  });
  if (!trial.ok()) return false;
  const Result<int> status = trial->Reap();
  return status.ok() && *status == 0;
}

Resources ResourcesFor(const policy::Limits& limits, bool with_pids) {
  Resources resources{.memory = limits.memory, .memory_and_swap = limits.memory};
  if (with_pids) resources.pids = limits.pids;
  if (limits.cpus) {
    resources.cpu_quota = std::llround(*limits.cpus * kPeriod);
    resources.cpu_period = kPeriod;
  }
  return resources;
}

bool IsNeeded(const Hierarchy& hierarchy, const Resources& resources) {
  return (resources.memory && hierarchy.Has("memory")) ||
         (resources.pids && hierarchy.Has("pids")) ||
         (resources.cpu_quota && (hierarchy.Has("cpu") || hierarchy.Has("cpuacct")));
}

std::string LimitNames(const Resources& resources) {
  std::vector<std::string> names;
  if (resources.memory) names.emplace_back("memory");
  if (resources.cpu_quota) names.emplace_back("cpus");
  if (resources.pids) names.emplace_back("pids");
  return absl::StrJoin(names, " and ");
}

// Without the OCI field that it starts with.
std::string Cause(const absl::Status& status) {
  const std::string message(status.message());
  return message.starts_with("linux.") ? message.substr(message.find(": ") + 2) : message;
}

// The last resort on v2, since nothing else can join a cgroup while it has ours beneath it.
bool MustVacate(const Hierarchy& hierarchy, const std::string& own) {
  const std::string path = hierarchy.mount + own;
  if (!own.empty() && access(Parent(path).c_str(), W_OK) == 0) return false;
  const Result<std::string> processes = ReadCgroupFile(path + "/cgroup.procs");
  return processes.ok() && *processes == Cat(getpid()) && access(path.c_str(), W_OK) == 0;
}

// Those of monitors that were killed. The kernel keeps any that is in use.
void RemoveAbandoned(const std::string& parent) {
  const Result<OwnedFd> directory = OpenAt(AT_FDCWD, parent, O_PATH);
  if (!directory.ok()) return;
  const Result<std::vector<DirectoryEntry>> entries = ListDirectory(directory->get());
  if (!entries.ok()) return;
  for (const DirectoryEntry& entry : *entries) {
    if (!entry.name.starts_with(kPrefix)) continue;
    unlinkat(directory->get(), entry.name.c_str(), AT_REMOVEDIR);
  }
}

bool SystemdIsRunning() { return access("/run/systemd/system", F_OK) == 0; }

}  // namespace

absl::StatusOr<std::unique_ptr<RunLimits>> RunLimits::Impose(const policy::Limits& limits,
                                                             bool own_user) {
  std::unique_ptr<RunLimits> imposed(new RunLimits);
  if (limits.pids && own_user && ProcessLimitBinds()) imposed->tasks_ = *limits.pids;
  const Resources resources = ResourcesFor(limits, imposed->tasks_ == 0);
  const std::string names = LimitNames(resources);
  if (names.empty()) return imposed;
  const absl::Status entered = imposed->Enter(resources);
  if (entered.ok()) return imposed;
  return absl::FailedPreconditionError(
      Cat("cannot limit ", names, ": ", Cause(entered), "; ", CgroupRemedy()));
}

absl::Status RunLimits::Enter(const Resources& resources) {
  std::vector<Hierarchy> hierarchies = TRY_STATUS(FindHierarchies());
  std::erase_if(hierarchies, [&](const Hierarchy& one) { return !IsNeeded(one, resources); });
  uint64_t random = 0;
  TRY_STATUS(Explain(Succeeded(getrandom(&random, sizeof random, 0)), "cannot name the cgroup"));
  const std::string name = Cat(absl::Hex(random, absl::kZeroPad16));

  // On v2, the tree is systemd's wherever it runs. A scope goes when its last process does.
  if (!hierarchies.empty() && hierarchies.front().unified && SystemdIsRunning()) {
    absl::StatusOr<std::unique_ptr<Cgroup>> scope =
        Cgroup::Locate({.path = ":picket-run:" + name, .systemd = true});
    if (scope.ok() && !(*scope)->directories().empty()) {
      systemd_ = true;
      cgroup_ = *std::move(scope);
      return cgroup_->Create(0, resources);
    }
  }
  return EnterDirectly(hierarchies, Cat(kPrefix, name), resources);
}

absl::Status RunLimits::EnterDirectly(const std::vector<Hierarchy>& hierarchies,
                                      const std::string& name, const Resources& resources) {
  std::vector<CgroupDirectory> directories;
  for (const Hierarchy& hierarchy : hierarchies) {
    if (!hierarchy.own) continue;
    std::string parent = *hierarchy.own;
    if (hierarchy.unified && MustVacate(hierarchy, parent)) {
      vacated_ = hierarchy.mount + parent;
    } else if (hierarchy.unified) {
      parent = parent.substr(0, parent.rfind('/'));  // As for any relative path.
    }
    CgroupDirectory directory = DirectoryIn(hierarchy, Cat(parent, "/", name));
    if (!MayCreate(directory)) continue;
    RemoveAbandoned(directory.base);
    directories.push_back(std::move(directory));
  }
  cgroup_ = std::make_unique<DirectCgroup>(std::move(directories));
  return cgroup_->Create(0, resources);
}

// What fails here leaves an abandoned cgroup, for a later run.
RunLimits::~RunLimits() {
  if (!cgroup_ || systemd_) return;
  for (const CgroupDirectory& directory : cgroup_->directories()) {
    const Hierarchy& hierarchy = directory.hierarchy;
    if (hierarchy.unified && !vacated_.empty()) {
      for (const absl::string_view name : absl::StrSplit(hierarchy.controllers, ',')) {
        WriteCgroupFile(vacated_ + "/cgroup.subtree_control", Cat("-", name)).IgnoreError();
      }
    }
    MoveInto(hierarchy.mount + hierarchy.own.value_or(""), hierarchy.unified, getpid())
        .IgnoreError();
    rmdir(directory.path.c_str());
  }
}

void RunLimits::Describe(wire::Spec& spec) const {
  if (cgroup_) cgroup_->Describe(spec);
  if (tasks_ > 0) spec.mutable_limits()->set_tasks(tasks_);
}

std::string RunLimits::Means() const {
  if (!cgroup_) return "no cgroup";
  return Cat("cgroup v", cgroup_->directories().front().hierarchy.unified ? 2 : 1,
             systemd_ ? ", through systemd" : "");
}

std::string CgroupRemedy() {
  if (geteuid() == 0) {
    return "Picket needs a writable /sys/fs/cgroup with the memory and cpu controllers; in a "
           "container with cgroup v2, first move its other processes to a cgroup below its top";
  }
  return "run Picket as root, or on cgroup v2 in a systemd login session (whose user@.service has "
         "`Delegate=cpu memory pids`) or in a cgroup that is delegated to you";
}

}  // namespace picket::sandbox
