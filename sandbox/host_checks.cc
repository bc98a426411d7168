#include "sandbox/host_checks.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "base/status.h"
#include "base/strings.h"
#include "sandbox/child.h"
#include "sandbox/containment.h"
#include "sandbox/host_trials.h"
#include "sandbox/launch.h"
#include "sandbox/limits.h"
#include "sandbox/paths.h"
#include "sandbox/store.h"

namespace picket::sandbox {
namespace {

using Status = HostCheck::Status;
using Trial = Result<> (*)();

constexpr const char* kOldestKernel = "6.1";

struct TrialFailure {
  std::string cause;
  int error = 0;  // If the trial got as far as giving one.
};

// `maps` is null to stay in our own namespaces.
std::optional<TrialFailure> Attempt(Trial trial, const IdMaps* maps) {
  const auto body = [trial] {
    const Result<> result = trial();
    return result.ok() ? 0 : static_cast<int>(result.error());
  };
  absl::StatusOr<Child> child =
      maps != nullptr ? Child::StartInNamespaces(*maps, body) : Child::Start(body);
  if (!child.ok()) {
    // What follows the semicolon is a remedy, which a check gives separately.
    const std::string message(child.status().message());
    return TrialFailure{message.substr(0, message.find(';'))};
  }
  const Result<int> status = child->Reap();
  if (!status.ok()) return TrialFailure{strerror(static_cast<int>(status.error()))};
  if (*status == 0) return std::nullopt;
  if (!WIFEXITED(*status)) return TrialFailure{"the trial " + DescribeWaitStatus(*status)};
  return TrialFailure{strerror(WEXITSTATUS(*status)), WEXITSTATUS(*status)};
}

HostCheck Judge(std::string name, const std::optional<TrialFailure>& failure, std::string remedy) {
  if (!failure) return {.name = std::move(name), .detail = "works"};
  return {std::move(name), Status::kFailed, failure->cause, std::move(remedy)};
}

HostCheck CheckKernel() {
  utsname system{};
  uname(&system);
  HostCheck check{.name = "kernel", .detail = Cat("Linux ", system.release)};
  if (strverscmp(system.release, kOldestKernel) < 0) {
    check.status = Status::kFailed;
    check.remedy = Cat("use Linux ", kOldestKernel, " or later");
  }
  return check;
}

HostCheck CheckNamespaces(const absl::StatusOr<IdMaps>& maps) {
  return Judge("user-namespaces",
               maps.ok() ? Attempt(trials::UseNamespaces, &*maps)
                         : TrialFailure{Cat(maps.status().message())},
               UserNamespaceRemedy());
}

HostCheck CheckProc(const IdMaps* maps) {
  if (maps == nullptr) {
    return Judge("procfs", TrialFailure{"cannot be tried"}, "mend user-namespaces first");
  }
  return Judge("procfs", Attempt(trials::MountProc, maps),
               "no part of /proc may be hidden under another mount (Docker: --security-opt "
               "systempaths=unconfined; Podman: --security-opt unmask=ALL)");
}

HostCheck CheckContainment(bool has_namespaces) {
  const absl::Status landlock = CheckLandlockHost();
  if (has_namespaces) {
    return {
        .name = "containment",
        .detail = landlock.ok() ? "namespaces; --containment landlock works too" : "namespaces"};
  }
  if (!landlock.ok()) {
    return {"containment", Status::kFailed, Cat("none: ", landlock.message()),
            "mend either that or the checks above"};
  }
  return {"containment", Status::kWarning, "only Landlock, which gives up " + LandlockLosses(),
          "pass `--containment landlock` to `picket run`, or mend the checks above"};
}

HostCheck CheckListener() {
  std::optional<TrialFailure> failure = Attempt(trials::TakeSeccompListener, nullptr);
  if (failure && failure->error == EBUSY) {
    return {"seccomp-listener", Status::kWarning, "another program already has the one listener",
            "pass `--platform ptrace` to `picket run`"};
  }
  return Judge("seccomp-listener", failure,
               Cat("use Linux ", kOldestKernel,
                   " or later with CONFIG_SECCOMP_FILTER, and allow the seccomp call"));
}

HostCheck CheckSyncWakeUp() {
  HostCheck check = Judge("seccomp-sync-wake-up", Attempt(trials::SetSyncWakeUp, nullptr),
                          "optional; with Linux 6.6 or later, trapped calls are faster");
  if (check.status == Status::kFailed) check.status = Status::kWarning;
  return check;
}

HostCheck CheckPtrace(const IdMaps* maps) {
  const Result<std::string> scope = ReadFileAt(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", 16);
  return Judge("ptrace", Attempt(trials::TraceChild, maps),
               scope.ok() && scope->starts_with('3')
                   ? "set kernel.yama.ptrace_scope to 2 or less in /etc/sysctl.d, and reboot"
                   : "allow ptrace, process_vm_readv and pidfd_getfd (in a container: --cap-add "
                     "SYS_PTRACE), and do not run Picket under `strace -f`");
}

HostCheck CheckKcmp(const IdMaps* maps) {
  return Judge("kcmp", Attempt(trials::CompareDescriptors, maps),
               "use a kernel with CONFIG_KCMP (in a container: --cap-add SYS_PTRACE)");
}

// The child allocates, which is safe only because nothing here starts a thread.
HostCheck CheckCgroup() {
  HostCheck check{"cgroup", Status::kWarning, "cannot be tried", CgroupRemedy()};
  const Result<OwnedFd> answer = MemoryFile("");
  if (!answer.ok()) return check;
  absl::StatusOr<Child> child = Child::Start([&answer] {
    const auto imposed = RunLimits::Impose({.memory = int64_t{1} << 30, .cpus = 1});
    const std::string text = imposed.ok() ? (*imposed)->Means() : Cat(imposed.status().message());
    return WriteAll(answer->get(), text.substr(0, text.find(';'))).ok() && imposed.ok() ? 0 : 1;
  });
  if (!child.ok()) return check;
  const Result<int> status = child->Reap();
  lseek(answer->get(), 0, SEEK_SET);
  if (const Result<std::string> text = ReadAll(answer->get(), 4096); text.ok())
    check.detail = *text;
  if (status.ok() && *status == 0) return {.name = check.name, .detail = check.detail};
  check.remedy = "only --memory, --cpus and sometimes --pids need it; " + check.remedy;
  return check;
}

// Programs that a guest builds are files in the state directory, and are mapped from there.
absl::StatusOr<std::string> TryStateDirectory() {
  std::string directory = TRY_STATUS(Store::Open()).path();
  const std::string what = "cannot write to " + directory;
  std::string path = Join(directory, "trial-XXXXXX");
  const OwnedFd file = TRY_STATUS(Explain(Own(mkostemp(path.data(), O_CLOEXEC)), what));
  unlink(path.c_str());
  TRY_STATUS(Explain(WriteAll(file.get(), "trial"), what));
  void* mapping = mmap(nullptr, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, file.get(), 0);
  if (mapping == MAP_FAILED) {
    return absl::FailedPreconditionError(Cat("programs cannot run from ", directory));
  }
  munmap(mapping, 1);
  return directory;
}

HostCheck JudgePath(std::string name, const absl::StatusOr<std::string>& path, std::string remedy) {
  if (path.ok()) return {.name = std::move(name), .detail = *path};
  return {std::move(name), Status::kFailed, Cat(path.status().message()), std::move(remedy)};
}

}  // namespace

std::vector<HostCheck> CheckHost() {
  const absl::StatusOr<IdMaps> maps = CurrentIdMaps();
  const HostCheck namespaces = CheckNamespaces(maps);
  const IdMaps* usable = namespaces.status == Status::kOk ? &*maps : nullptr;
  const HostCheck proc = CheckProc(usable);
  return {
      CheckKernel(),
      namespaces,
      proc,
      CheckContainment(proc.status == Status::kOk),
      CheckListener(),
      CheckSyncWakeUp(),
      CheckPtrace(usable),
      CheckKcmp(usable),
      CheckCgroup(),
      JudgePath("state-folder", TryStateDirectory(),
                "set PICKET_STATE_DIR to a folder of your own that has room and is not on a "
                "noexec mount"),
      JudgePath("sentry", FindSentry(), "build or install Picket again, and keep the two together"),
      JudgePath("gate", FindGate(), "build or install Picket again, and keep the two together"),
  };
}

}  // namespace picket::sandbox
