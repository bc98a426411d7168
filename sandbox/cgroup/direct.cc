#include "sandbox/cgroup/direct.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_split.h"
#include "base/fd.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/cgroup/settings.h"
#include "sandbox/cgroup/task_limit.h"
#include "sandbox/paths.h"
#include "wire/control.pb.h"

namespace picket::sandbox {
namespace {

using namespace std::chrono_literals;

constexpr auto kPatience = 20s;
constexpr int kMaxRaces = 100;

// v1 has no event for a cgroup that has frozen or emptied, and both usually take microseconds.
bool Eventually(absl::FunctionRef<bool()> done, std::chrono::milliseconds patience = kPatience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (auto pause = 50us; !done(); pause = std::min<decltype(pause)>(pause * 3 / 2, 20ms)) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

// From the mount down to the directory itself.
std::vector<std::string> Lineage(const CgroupDirectory& directory) {
  std::vector<std::string> paths = {directory.path};
  while (paths.back().size() > directory.hierarchy.mount.size()) {
    paths.emplace_back(Parent(paths.back()));
  }
  std::ranges::reverse(paths);
  return paths;
}

// A v1 cpuset starts empty, and takes no task until it is filled.
Result<> InheritCpuset(const std::string& path) {
  for (const char* file : {"/cpuset.cpus", "/cpuset.mems"}) {
    if (!TRY(ReadCgroupFile(path + file)).empty()) continue;
    TRY(WriteCgroupFile(path + file, TRY(ReadCgroupFile(Cat(Parent(path), file)))));
  }
  return Ok{};
}

Result<> Make(const CgroupDirectory& directory) {
  const Hierarchy& hierarchy = directory.hierarchy;
  for (const std::string& path : Lineage(directory)) {
    if (path == hierarchy.mount) continue;
    const Result<> made = Succeeded(mkdir(path.c_str(), 0755));
    if (!made.Is(EEXIST)) TRY(made);
    if (!hierarchy.unified && hierarchy.Has("cpuset")) TRY(InheritCpuset(path));
  }
  return Ok{};
}

// While it is empty, another sandbox's clean-up may remove it, or a parent that the two share.
absl::Status MakeAndJoin(const CgroupDirectory& directory, pid_t pid) {
  for (int races = 0;; ++races) {
    const Result<> made = Make(directory);
    const Result<> joined =
        made.ok() ? MoveInto(directory.path, directory.hierarchy.unified, pid) : made;
    if ((joined.Is(ENOENT) || joined.Is(ENODEV)) && races < kMaxRaces) continue;
    return Explain(joined,
                   Cat("cannot ", made.ok() ? "join" : "make", " the cgroup ", directory.path))
        .status();
  }
}

// All that can be had, since engines read statistics from them. One that cannot shows as a missing
// file, if a limit needs it.
void EnableControllers(const CgroupDirectory& directory) {
  for (const std::string& path : Lineage(directory)) {
    if (path == directory.path) break;
    const std::string control = path + "/cgroup.subtree_control";
    const Result<std::string> enabled = ReadCgroupFile(control);
    if (!enabled.ok()) continue;
    for (const absl::string_view name :
         absl::StrSplit(directory.hierarchy.controllers, ',', absl::SkipEmpty())) {
      if (Cat(" ", *enabled, " ").find(Cat(" ", name, " ")) != std::string::npos) continue;
      WriteCgroupFile(control, Cat("+", name)).IgnoreError();
    }
  }
}

// With any cgroups that others have made in it.
Result<> RemoveCgroup(const std::string& path) {
  const Result<> removed = Succeeded(rmdir(path.c_str()));
  if (removed.Is(ENOENT)) return Ok{};
  if (!removed.Is(EBUSY)) return removed;
  const OwnedFd directory = TRY(OpenAt(AT_FDCWD, path, O_PATH));
  for (const DirectoryEntry& entry : TRY(ListDirectory(directory.get()))) {
    if (entry.type == DT_DIR) TRY(RemoveCgroup(Join(path, entry.name)));
  }
  return Succeeded(rmdir(path.c_str()));
}

absl::Status Remove(const CgroupDirectory& directory) {
  Result<> removed = Ok{};
  Eventually([&] {
    removed = RemoveCgroup(directory.path);
    return !removed.Is(EBUSY);
  });
  if (!removed.Is(ENOENT)) {
    TRY_STATUS(Explain(removed, "cannot remove the cgroup " + directory.path));
  }
  // These stay if another cgroup has been made in them.
  for (std::string path = Parent(directory.path); path.size() > directory.base.size();
       path = Parent(path)) {
    rmdir(path.c_str());
  }
  return absl::OkStatus();
}

bool HasFrozen(const CgroupDirectory& freezer) {
  if (freezer.hierarchy.unified) return freezer.Number("cgroup.events", "frozen") == 1;
  const Result<std::string> state = freezer.Read("freezer.state");
  return state.ok() && *state == "FROZEN";
}

bool WasAskedToFreeze(const CgroupDirectory& freezer) {
  return freezer.Number(freezer.hierarchy.unified ? "cgroup.freeze" : "freezer.self_freezing") == 1;
}

bool AllAsleep(const CgroupDirectory& freezer) {
  const Result<std::string> tasks =
      freezer.Read(freezer.hierarchy.unified ? "cgroup.threads" : "tasks");
  if (!tasks.ok()) return false;
  for (const absl::string_view task : absl::StrSplit(*tasks, '\n', absl::SkipEmpty())) {
    const Result<std::string> stat = ReadFileAt(AT_FDCWD, Cat("/proc/", task, "/stat"), 4096);
    if (stat.ok() && stat->substr(stat->rfind(')')).starts_with(") R")) return false;
  }
  return true;
}

Result<> AskFreezer(const CgroupDirectory& freezer, bool frozen) {
  if (freezer.hierarchy.unified) return freezer.Write("cgroup.freeze", frozen ? "1" : "0");
  return freezer.Write("freezer.state", frozen ? "FROZEN" : "THAWED");
}

// Whether it got there in time. v1 tries each task once for each write, and can miss one.
Result<bool> BringFreezer(const CgroupDirectory& freezer, bool frozen,
                          std::chrono::milliseconds patience) {
  Result<> asked = Ok{};
  const bool done = Eventually(
      [&] {
        asked = AskFreezer(freezer, frozen);
        return !asked.ok() || HasFrozen(freezer) == frozen;
      },
      patience);
  TRY(asked);
  return done;
}

// A guest thread whose call the sentry has taken cannot freeze until it has the answer, which a
// frozen sentry never gives. So a try that stalls is undone. Most tries are short (1, 2, 1, 4, 1,
// 2, 1, 8... ms), for a busy guest, and some are long, for one that is slow to be scheduled.
//
// A sentry that is never idle leaves no gap. A thread that sleeps on is then as good as frozen:
// were it to wake, it would freeze before its next instruction.
Result<bool> FreezeBetweenCalls(const CgroupDirectory& freezer) {
  constexpr int kStrictRounds = 32;
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  for (int round = 1; std::chrono::steady_clock::now() < deadline; ++round) {
    if (TRY(BringFreezer(freezer, true, std::chrono::milliseconds(round & -round)))) return true;
    if (round >= kStrictRounds && AllAsleep(freezer)) return true;
    TRY(AskFreezer(freezer, false));
    std::this_thread::sleep_for(1ms);
  }
  return false;
}

}  // namespace

CgroupDirectory DirectoryIn(const Hierarchy& hierarchy, const std::string& cgroup) {
  CgroupDirectory directory{hierarchy, "", hierarchy.mount + cgroup};
  directory.base = Parent(directory.path);
  while (directory.base.size() > hierarchy.mount.size() &&
         access(directory.base.c_str(), F_OK) != 0) {
    directory.base = Parent(directory.base);
  }
  return directory;
}

bool MayCreate(const CgroupDirectory& directory) {
  return access(directory.base.c_str(), W_OK) == 0 || access(directory.path.c_str(), W_OK) == 0;
}

// Moving a whole process takes a lock that waits for an RCU grace period, unless another move has
// just done so. A thread that moves itself needs no such lock.
Result<> MoveInto(const std::string& path, bool unified, pid_t pid) {
  return WriteCgroupFile(path + (pid == 0 && !unified ? "/tasks" : "/cgroup.procs"), Cat(pid));
}

std::string DirectCgroup::Save() const {
  std::string text = Cat(kSavedCgroupVersion, "\n");
  for (const auto& [hierarchy, base, path] : directories_) {
    text += Cat(hierarchy.unified ? "v2" : "v1", "\t", hierarchy.controllers, "\t", hierarchy.mount,
                "\t", base, "\t", path, "\n");
  }
  return text;
}

absl::Status DirectCgroup::CheckUnused() const {
  for (const CgroupDirectory& directory : directories_) {
    const Result<std::string> processes = directory.Read("cgroup.procs");
    // v1 lists no process of another PID namespace, but counts it.
    if ((processes.ok() && !processes->empty()) ||
        (directory.hierarchy.Has("pids") && directory.Number("pids.current") > 0) ||
        (directory.hierarchy.unified && directory.Number("cgroup.events", "populated") == 1)) {
      return absl::AlreadyExistsError(Cat("the cgroup ", directory.path, " is in use"));
    }
  }
  if (!IsFrozen()) return absl::OkStatus();
  return absl::AlreadyExistsError(Cat("the cgroup ", Freezer()->path, " is frozen"));
}

absl::Status DirectCgroup::Create(pid_t pid, const Resources& resources) {
  TRY_STATUS(CheckUnused());
  return Enter(pid, resources);
}

absl::Status DirectCgroup::Enter(pid_t pid, const Resources& resources) {
  const std::vector<Setting> settings = TRY_STATUS(PlanSettings(resources, directories_));
  for (const CgroupDirectory& directory : directories_) {
    TRY_STATUS(MakeAndJoin(directory, pid));
    // Only now, since a parent that `pid` was in could not have passed them on.
    if (directory.hierarchy.unified) EnableControllers(directory);
  }
  return ApplySettings(settings);
}

absl::Status DirectCgroup::Update(const Resources& resources) {
  const std::optional<int64_t> tasks = GuestTaskLimit(*this);
  absl::Status applied = ApplySettings(TRY_STATUS(PlanSettings(resources, directories_)));
  FollowTaskLimit(*this, tasks);
  return applied;
}

const CgroupDirectory* DirectCgroup::Freezer() const {
  const CgroupDirectory* v1 = FindController(directories_, "freezer");
  return v1 != nullptr ? v1 : FindController(directories_, "cgroup");
}

absl::Status DirectCgroup::Freeze(bool frozen) {
  const CgroupDirectory* freezer = Freezer();
  if (freezer == nullptr) {
    return absl::FailedPreconditionError("pausing needs a cgroup that this user may write to");
  }
  const std::string what = Cat("cannot ", frozen ? "freeze " : "thaw ", freezer->path);
  const Result<bool> done =
      frozen ? FreezeBetweenCalls(*freezer) : BringFreezer(*freezer, false, kPatience);
  if (TRY_STATUS(Explain(done, what))) return absl::OkStatus();
  return absl::DeadlineExceededError(
      Cat(what, frozen ? ": a task is stuck in the kernel" : ": a cgroup above it is frozen"));
}

bool DirectCgroup::IsFrozen() const {
  return Freezer() != nullptr && (WasAskedToFreeze(*Freezer()) || HasFrozen(*Freezer()));
}

void DirectCgroup::Describe(wire::Spec& spec) const {
  wire::Limits& limits = *spec.mutable_limits();
  limits.set_own_tasks(kOwnTasks);
  for (const CgroupDirectory& directory : directories_) {
    const auto has = [&](const char* name) { return directory.hierarchy.Has(name); };
    if (std::ranges::any_of(std::array{"memory", "cpu", "cpuacct", "cpuset", "pids"}, has)) {
      limits.add_cgroups(directory.path);
    }
  }
}

absl::Status DirectCgroup::Destroy() {
  // On v1 a frozen task does not die.
  if (Freezer() != nullptr) AskFreezer(*Freezer(), false).IgnoreError();
  for (const CgroupDirectory& directory : directories_) TRY_STATUS(Remove(directory));
  return absl::OkStatus();
}

}  // namespace picket::sandbox
