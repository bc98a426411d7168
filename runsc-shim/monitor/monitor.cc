#include "runsc-shim/monitor/monitor.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "base/strings.h"
#include "runsc-shim/channel.h"
#include "runsc-shim/hooks.h"
#include "runsc-shim/monitor/namespaces.h"
#include "runsc-shim/monitor/server.h"
#include "runsc-shim/network.h"
#include "runsc-shim/streams.h"
#include "sandbox/pipe.h"

namespace picket::oci {
namespace {

constexpr std::string_view kMonitor = "the container's monitor";
constexpr std::string_view kCannotStart = "cannot start the container's monitor";

// The guest can only lower the limits that it inherits. We ourselves may need many descriptors.
absl::Status RaiseCeilings(const wire::Process& process) {
  for (const wire::Process::Limit& wanted : process.limits()) {
    const auto resource = static_cast<__rlimit_resource>(wanted.resource());
    rlimit limit{};
    if (getrlimit(resource, &limit) == 0 && limit.rlim_max >= wanted.hard()) continue;
    limit.rlim_max = wanted.hard();
    TRY_STATUS(Explain(
        Succeeded(setrlimit(resource, &limit)),
        Cat("process.rlimits: cannot raise resource ", wanted.resource(), " to ", wanted.hard())));
  }
  return absl::OkStatus();
}

void RaiseOwnDescriptorLimit() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) < 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

Result<> AdjustOomScore(int adjustment) {
  return WriteAll(TRY(OpenAt(AT_FDCWD, "/proc/self/oom_score_adj", O_WRONLY)).get(),
                  Cat(adjustment));
}

// What all of the container inherits.
absl::Status PrepareInheritance(const MonitorPlan& plan) {
  const ProcessConfig& first = plan.bundle.first;
  TRY_STATUS(plan.cgroup.Create(0, plan.bundle.resources));
  TRY_STATUS(RaiseCeilings(first.process));
  if (first.oom_score_adjustment) {
    TRY_STATUS(Explain(AdjustOomScore(*first.oom_score_adjustment), "process.oomScoreAdj"));
  }
  return EnterNamespaces(plan.bundle);
}

absl::StatusOr<std::unique_ptr<Server>> StartSandbox(const MonitorPlan& plan, AllSignals signals,
                                                     sandbox::AuditLog& audit) {
  wire::Spec spec = plan.bundle.spec;
  spec.set_container(true);
  ReadHostNames(spec);
  plan.cgroup.Describe(spec);
  sandbox::GatePlan network = TRY_STATUS(PlanNetwork(plan.bundle, plan.policy, spec));
  UplinkPlan uplink(plan.bundle, plan.uplink, plan.log);
  network.spec.set_may_get_interface(uplink.may_be_packet());
  network.spec.set_memory_limit(std::max<int64_t>(plan.bundle.resources.memory.value_or(0), 0));
  if (plan.policy) TRY_STATUS(audit.Prepare());

  sandbox::Pipe diagnostics = TRY_STATUS(Explain(sandbox::MakePipe(O_NONBLOCK), kCannotStart));
  sandbox::SentryPipes pipes{.diagnostics = std::move(diagnostics.writer)};
  sandbox::Gate gate = TRY_STATUS(sandbox::Gate::Start(std::move(network), audit, pipes.gate));
  sandbox::Launched sentry = TRY_STATUS(
      sandbox::Launch(TRY_STATUS(sandbox::FindSentry()), std::move(spec), std::move(pipes)));
  return std::make_unique<Server>(plan.container, std::move(signals), std::move(sentry),
                                  std::move(diagnostics.reader), std::move(gate),
                                  std::move(uplink));
}

// Closes `channel` once `create` has committed.
absl::StatusOr<int> RunMonitor(const MonitorPlan& plan, OwnedFd& channel) {
  constexpr std::string_view kCreator = "`picket-oci create`";
  const wire::Process& first = plan.bundle.first.process;
  setsid();
  prctl(PR_SET_NAME, "picket-monitor");
  AllSignals signals = TRY_STATUS(AllSignals::Capture());
  TRY_STATUS(AwaitOutcome(channel.get(), kCreator));  // It has our pid.
  plan.container.Unlock();  // So `delete` can find us, even if we hang after `create` is killed.
  TRY_STATUS(FurnishNamespaces(plan.bundle));
  SendOutcome(channel.get(), absl::OkStatus());

  TRY_STATUS(AwaitOutcome(channel.get(), kCreator));  // It has run its hooks.
  if (const std::vector<Hook>& hooks = plan.bundle.hooks.create_container; !hooks.empty()) {
    plan.container.record().pid = getpid();  // As these hooks see it.
    TRY_STATUS(RunHooks("createContainer", hooks, plan.container.StateJson(Phase::kCreating)));
  }
  sandbox::AuditLog audit(plan.container.record().audit_log);
  const std::unique_ptr<Server> server = TRY_STATUS(StartSandbox(plan, std::move(signals), audit));
  RaiseOwnDescriptorLimit();
  OwnedFd listener = TRY_STATUS(ListenForClients(plan.container));
  Streams streams;
  std::vector<OwnedFd> descriptors = TRY_STATUS(streams.Offer(first, plan.preserved_descriptors));
  TRY_STATUS(ReleaseStandardStreams(first));
  TRY_STATUS(LeaveHostFiles(plan.bundle));
  SendOutcome(channel.get(), absl::OkStatus(), {},
              TRY_STATUS(server->SpawnFirst(first, std::move(descriptors))).get());

  TRY_STATUS(AwaitOutcome(channel.get(), kCreator));
  channel = {};
  const absl::StatusOr<int> wait_status = server->Run(std::move(listener));
  streams.Drain();
  if (server->sentry_was_killed()) plan.log.Warning("the sentry was killed by SIGKILL");
  return ExitStatus(TRY_STATUS(wait_status));
}

[[noreturn]] void BeMonitor(const MonitorPlan& plan, OwnedFd channel) {
  const absl::StatusOr<int> exit_status = RunMonitor(plan, channel);
  if (exit_status.ok()) _exit(*exit_status);
  if (channel.valid()) {
    SendOutcome(channel.get(), exit_status.status());
  } else {
    plan.log.Error(Cat(exit_status.status().message()));
  }
  _exit(kExitPicketFailed);
}

// A process of its own, since `create` must stay where it is to run the hooks.
[[noreturn]] void ForkMonitor(const MonitorPlan& plan, OwnedFd channel) {
  absl::StatusOr<pid_t> pid = 0;
  if (absl::Status prepared = PrepareInheritance(plan); !prepared.ok()) pid = std::move(prepared);
  if (pid.ok()) pid = Explain(Checked(fork()), kCannotStart);
  if (pid.ok() && *pid == 0) BeMonitor(plan, std::move(channel));
  SendOutcome(channel.get(), pid.status(), Cat(pid.value_or(0)));
  _exit(0);
}

}  // namespace

absl::StatusOr<Monitor> Monitor::Start(const MonitorPlan& plan) {
  SocketPair channel = TRY_STATUS(Explain(MakeMessagePair(), kCannotStart));
  TRY_STATUS(Explain(Succeeded(prctl(PR_SET_CHILD_SUBREAPER, 1)), kCannotStart));
  const pid_t between = TRY_STATUS(Explain(Checked(fork()), kCannotStart));
  if (between == 0) {
    channel.ours = {};
    ForkMonitor(plan, std::move(channel.theirs));
  }
  channel.theirs = {};
  // If it was killed after its fork, nobody would ever write.
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(between, &status, 0)) == between && status != 0) {
    return absl::AbortedError(Cat(kCannotStart, ": it ", sandbox::DescribeWaitStatus(status),
                                  "; the container's memory limit may be too low"));
  }
  pid_t pid = 0;
  if (!absl::SimpleAtoi(TRY_STATUS(AwaitOutcome(channel.ours.get(), kMonitor)).bytes, &pid)) {
    return absl::InternalError(Cat(kCannotStart));
  }
  TRY_STATUS(plan.container.SetMonitor(pid));
  SendOutcome(channel.ours.get(), absl::OkStatus());
  TRY_STATUS(AwaitOutcome(channel.ours.get(), kMonitor));
  return Monitor(pid, std::move(channel.ours));
}

absl::StatusOr<OwnedFd> Monitor::BuildSandbox() {
  SendOutcome(channel_.get(), absl::OkStatus());
  return TRY_STATUS(AwaitOutcome(channel_.get(), kMonitor)).fd;
}

void Monitor::Commit() { SendOutcome(channel_.get(), absl::OkStatus()); }

}  // namespace picket::oci
