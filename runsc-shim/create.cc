// `create` and `run`.

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

#include "absl/time/clock.h"
#include "base/status.h"
#include "base/strings.h"
#include "runsc-shim/channel.h"
#include "runsc-shim/commands.h"
#include "runsc-shim/forwarding.h"
#include "runsc-shim/hooks.h"
#include "runsc-shim/monitor/monitor.h"
#include "sandbox/id_maps.h"

namespace picket::oci {
namespace {

absl::Status CheckCaller() {
  if (const char* pid = getenv("LISTEN_PID"); pid != nullptr && pid == Cat(getpid())) {
    return absl::InvalidArgumentError(
        "LISTEN_FDS: socket activation is not supported, since a container holds no host socket");
  }
  if (TRY_STATUS(sandbox::CurrentIdMaps()).privileged) return absl::OkStatus();
  return absl::PermissionDeniedError(
      "a container needs root, or user 0 of a user namespace with 65,536 ids, as rootless Podman "
      "makes; `picket run` needs neither");
}

// An id may be used again, and the log of its last use must stay.
absl::StatusOr<std::string> NewAuditPath(const Runtime& runtime, const std::string& id) {
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::absolute(runtime.audit_directory, error);
  if (std::filesystem::create_directories(folder, error)) {
    std::filesystem::permissions(folder, std::filesystem::perms::owner_all, error);
  }
  if (error) return ErrnoStatus(Errno{error.value()}, "--audit-dir " + runtime.audit_directory);
  return Cat(folder.string(), "/", id.substr(0, 200), "-",
             absl::FormatTime("%Y%m%dT%H%M%E6SZ", absl::Now(), absl::UTCTimeZone()), ".jsonl");
}

Record RecordOf(const Bundle& bundle) {
  return {.bundle = bundle.directory,
          .rootfs = bundle.rootfs,
          .oci_version = bundle.oci_version,
          .created = Timestamp(),
          .annotations = bundle.annotations,
          .start_container = bundle.hooks.start_container,
          .poststart = bundle.hooks.poststart,
          .poststop = bundle.hooks.poststop,
          .oom_score_adjustment = bundle.first.oom_score_adjustment};
}

// Returns the terminal's master, unless that went to the console socket.
absl::StatusOr<OwnedFd> Build(const Runtime& runtime, const Attachment& attachment,
                              const MonitorPlan& plan) {
  Container& container = plan.container;
  container.record() = RecordOf(plan.bundle);
  container.record().cgroup = plan.cgroup.Save();
  if (plan.policy) container.record().audit_log = TRY_STATUS(NewAuditPath(runtime, container.id()));
  TRY_STATUS(container.Save());
  TRY_STATUS(PrepareRoot(plan.bundle));

  absl::StatusOr<Monitor> monitor = Monitor::Start(plan);
  if (absl::IsAlreadyExists(monitor.status())) container.record().cgroup.clear();
  TRY_STATUS(monitor.status());
  // The monitor has them now, and would not see their other ends close while we do.
  for (int i = 0; i < attachment.preserved_descriptors; ++i) close(3 + i);
  if (const std::vector<Hook>& hooks = plan.bundle.hooks.create_runtime; !hooks.empty()) {
    TRY_STATUS(RunHooks("prestart or createRuntime", hooks, container.StateJson(Phase::kCreating)));
  }
  OwnedFd master = TRY_STATUS(monitor->BuildSandbox());
  if (plan.bundle.first.process.terminal()) {
    TRY_STATUS(PrepareTerminal(master, plan.bundle.first));
    if (attachment.detach) TRY_STATUS(SendToConsoleSocket(attachment.console_socket, master));
  }
  TRY_STATUS(Explain(container.Mark(Phase::kCreated), "cannot mark the container as created"));
  TRY_STATUS(WritePidFile(attachment, monitor->pid()));
  monitor->Commit();
  return plan.bundle.first.process.terminal() && !attachment.detach ? std::move(master) : OwnedFd();
}

absl::StatusOr<int> AwaitEnd(const AllSignals& signals, pid_t monitor, OwnedFd master) {
  constexpr std::string_view kWhat = "cannot wait for the container";
  const OwnedFd process = TRY_STATUS(Explain(Own(syscall(SYS_pidfd_open, monitor, 0)), kWhat));
  TRY_STATUS(Attend(signals, process.get(), std::move(master),
                    [monitor](int number) { kill(monitor, number); }));
  int status = 0;
  TRY_STATUS(Explain(Checked(waitpid(monitor, &status, 0)), kWhat));
  return ExitStatus(status);
}

absl::StatusOr<int> CreateAndRun(const Runtime& runtime, const CreateCommand& command,
                                 const MonitorPlan& plan) {
  // From here on, so that a signal reaches the container instead of abandoning it.
  std::optional<AllSignals> signals;
  if (!command.attachment.detach) signals = TRY_STATUS(AllSignals::Capture());
  OwnedFd master = TRY_STATUS(Build(runtime, command.attachment, plan));
  if (command.start) TRY_STATUS(Start(runtime, plan.container));
  if (!signals) return 0;
  plan.container.Unlock();
  return AwaitEnd(*signals, plan.container.record().pid, std::move(master));
}

// Another may have deleted it meanwhile, and even made a new one of that id.
absl::Status DestroyIfStillThere(const Runtime& runtime, Container& container) {
  absl::StatusOr<Container> found = Container::Find(runtime.root, container.id(), /*lock=*/true);
  if (!found.ok() || found->record().created != container.record().created) return absl::OkStatus();
  return Destroy(runtime, *found);
}

}  // namespace

absl::StatusOr<int> Execute(const Runtime& runtime, const CreateCommand& command) {
  const Attachment& attachment = command.attachment;
  Bundle bundle = TRY_STATUS(LoadBundle(command.bundle));
  for (const std::string& warning : bundle.warnings) runtime.log.Warning(warning);
  if (runtime.ptrace_platform) bundle.spec.set_platform(wire::Spec::PTRACE);
  bundle.spec.set_no_fast_lane(runtime.no_fast_lane);
  TRY_STATUS(CheckTerminalChoice(bundle.first.process.terminal(), attachment.detach,
                                 attachment.console_socket));
  TRY_STATUS(CheckCaller());
  const std::optional<policy::Policy> policy = TRY_STATUS(LoadPolicy(bundle, runtime.policy));
  const std::unique_ptr<sandbox::Cgroup> cgroup = TRY_STATUS(
      sandbox::Cgroup::Locate({bundle.cgroups_path, command.id, runtime.systemd_cgroup}));
  Container container = TRY_STATUS(Container::Make(runtime.root, command.id));

  absl::StatusOr<int> outcome = CreateAndRun(runtime, command,
                                             {container, bundle, policy, *cgroup, runtime.log,
                                              runtime.uplink, attachment.preserved_descriptors});
  if (outcome.ok() && (attachment.detach || command.keep)) return outcome;
  const absl::Status destroyed =
      container.locked() ? Destroy(runtime, container) : DestroyIfStillThere(runtime, container);
  if (!destroyed.ok()) runtime.log.Warning(Cat(destroyed.message()));
  // Nobody else need know of a monitor that never got into a pid file.
  while (waitpid(-1, nullptr, WNOHANG) > 0) {
  }
  return outcome;
}

}  // namespace picket::oci
