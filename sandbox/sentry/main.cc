// picket-sentry. The monitor starts it as wire/launch.h says.
//
// It first builds the two walls, with the powers that new namespaces give it, while no guest code
// has run and no guest data has been read. Then it gives those powers up, and serves.

#include <fcntl.h>
#include <grp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/status.h"
#include "base/strings.h"
#include "netstack/stack.h"
#include "platform/loader/sites.h"
#include "sandbox/sentry/auditing.h"
#include "sandbox/sentry/confinement.h"
#include "sandbox/sentry/control.h"
#include "sandbox/sentry/descriptor_budget.h"
#include "sandbox/sentry/filters.h"
#include "sandbox/sentry/guards.h"
#include "sandbox/sentry/guest_process.h"
#include "sandbox/sentry/host_mounts.h"
#include "sandbox/sentry/keeper.h"
#include "sandbox/sentry/landlock_walls.h"
#include "sandbox/sentry/path_rules.h"
#include "sandbox/sentry/spawning.h"
#include "sandbox/sentry/view_builder.h"
#include "sentry/kernel.h"
#include "sentry/profile_guard.h"
#include "sentry/sweep.h"
#include "sentry/table/guest_filter.h"
#include "wire/containment.h"
#include "wire/launch.h"

namespace picket::sandbox {
namespace {

using Failed = wire::Report::Failed;

constexpr size_t kMaxSpec = size_t{64} << 20;

// About the gap between the stops of one fork and exec.
constexpr absl::Duration kLinger = absl::Microseconds(150);

// What the sentry has when it is confined.
struct Walled {
  HostMounts mounts;
  sentry::HostFacts facts;
  // We keep its peer open: the monitor would take a moment with no opener for the end of the
  // output.
  GuestTerminal terminal;
  platform::Tid init{};
  platform::Tid spawner{};  // If it HasSpawner.
  OwnedFd spawner_channel;
  OwnedFd guest_proc;
  DescriptorBudget descriptors;
  std::optional<sentry::Profile> profile;
};

bool HasSpawner(const wire::Spec& spec) { return spec.container() || spec.resident(); }

absl::StatusOr<wire::Spec> ReadSpec() {
  const OwnedFd file(wire::kSpecFd);
  wire::Spec spec;
  if (!spec.ParseFromString(
          TRY_STATUS(Explain(ReadAll(file.get(), kMaxSpec), "no sandbox spec"))) ||
      (spec.process().arguments_size() == 0 && !spec.resident())) {
    return absl::InvalidArgumentError("malformed sandbox spec");
  }
  return spec;
}

// What the guest must inherit too.
Result<> ShedInheritance(const wire::Spec& spec) {
  umask(0);
  if (spec.host_identity().privileged()) TRY(Succeeded(setgroups(0, nullptr)));
  if (!UnderLandlock(spec))
    TRY(Succeeded(sethostname(spec.hostname().data(), spec.hostname().size())));
  // The monitor opened these through the host's own, writable, mount.
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO}) TRY(Checked(dup2(STDERR_FILENO, fd)));
  return Ok{};
}

// What it must not.
Result<DescriptorBudget> SetOwnLimits() {
  sigset_t all;
  sigfillset(&all);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGSYS}) sigdelset(&all, fault);
  TRY(Succeeded(sigprocmask(SIG_SETMASK, &all, nullptr)));
  const rlimit no_core{0, 0};
  TRY(Succeeded(setrlimit(RLIMIT_CORE, &no_core)));
  rlimit files{};
  TRY(Succeeded(getrlimit(RLIMIT_NOFILE, &files)));
  const DescriptorBudget budget = DivideDescriptors(files.rlim_max);
  files.rlim_cur = budget.soft_limit;
  TRY(Succeeded(setrlimit(RLIMIT_NOFILE, &files)));
  return budget;
}

// Process 1, and perhaps the spawner.
absl::StatusOr<std::vector<GuestProcess>> StartGuest(const wire::Spec& spec,
                                                     const sentry::Trapping& trapping,
                                                     const Walled& walled) {
  const std::span<const sock_filter> table = CompiledGuestFilter(trapping);
  const platform::FilterProgram filter = walled.profile
                                             ? walled.profile->Narrow(table)
                                             : platform::FilterProgram(table.begin(), table.end());
  GuestStart start{spec, filter};
  std::vector<OwnedFd> pipes;  // The guest alone must hold them, or they would never end.
  for (int stream = 0; stream < 3 && !spec.container(); ++stream) {
    const bool on_terminal = std::ranges::count(spec.terminal_streams(), stream) > 0;
    start.streams[stream] = on_terminal ? walled.terminal.peer.get()
                                        : pipes.emplace_back(wire::kFirstStreamFd + stream).get();
  }
  std::vector<GuestProcess> roots;
  roots.push_back(TRY_STATUS(GuestProcess::Start(start, walled.mounts.proc.get())));
  if (HasSpawner(spec)) roots.push_back(TRY_STATUS(GuestProcess::StartSpawner(start, roots[0])));
  return roots;
}

absl::StatusOr<Walled> BuildWalls(const wire::Spec& spec, const sentry::Trapping& trapping,
                                  platform::Platform& platform) {
  TRY_STATUS(Explain(ShedInheritance(spec), "cannot set up the sentry"));
  Walled walled{.facts = sentry::HostFacts::Gather(spec.limits())};
  const bool namespaces = !UnderLandlock(spec);
  walled.mounts =
      TRY_STATUS(namespaces ? GrantMounts(spec) : EnterSentryDomain(spec, walled.terminal));
  if (spec.has_seccomp()) walled.profile.emplace(spec.seccomp());
  if (namespaces && spec.terminal_streams_size() > 0) {
    walled.terminal = TRY_STATUS(Explain(OpenTerminal(walled.mounts.terminals.get()),
                                         "cannot open a terminal for the guest"));
  }
  std::vector<GuestProcess> roots = TRY_STATUS(StartGuest(spec, trapping, walled));
  walled.init = roots[0].tid();
  walled.guest_proc = roots[0].TakeProc();
  walled.descriptors = TRY_STATUS(Explain(SetOwnLimits(), "cannot set up the sentry"));
  if (namespaces) TRY_STATUS(EnterEmptyRoot(spec, walled.mounts));
  for (GuestProcess& root : roots) TRY_STATUS(root.Proceed(platform));
  for (GuestProcess& root : roots) TRY_STATUS(root.AwaitLoader(platform));
  if (HasSpawner(spec)) {
    walled.spawner = roots[1].tid();
    walled.spawner_channel = roots[1].TakeChannel();
  }
  if (namespaces) TRY_STATUS(DropSentryCapabilities(spec.container()));
  TRY_STATUS(Explain(platform::InstallFilter(CompiledSentryFilter(spec.container()), false),
                     "cannot install the sentry's filter"));
  return walled;
}

Result<std::unique_ptr<netstack::Stack>> MakeNetwork(const wire::Spec& spec, size_t max_channels) {
  return netstack::Stack::Create(
      {.gate = OwnedFd(spec.gate() ? wire::kGateFd : -1),
       .host_sockets = {spec.host_unix_sockets().begin(), spec.host_unix_sockets().end()},
       .max_channels = max_channels,
       .container = netstack::ContainerConfigOf(spec)});
}

// Not if it would keep a call from the trace or from a profile's verdict.
bool WantsFastLane(const wire::Spec& spec, const std::optional<sentry::Profile>& profile) {
  const auto allowed = [&](int number) { return !profile || profile->AlwaysAllows(number); };
  return !spec.no_fast_lane() && !spec.trap_all() && !spec.trace() &&
         std::ranges::all_of(platform::loader::kLaneCalls, allowed) &&
         std::ranges::all_of(platform::loader::kLaneNeeds, allowed);
}

std::map<std::string, std::string> SysctlsOf(const wire::Spec& spec) {
  std::map<std::string, std::string> sysctls;
  for (const auto& sysctl : spec.sysctls()) sysctls[sysctl.name()] = sysctl.value();
  return sysctls;
}

Errno Serve(EventLoop& loop, sentry::Kernel& kernel) {
  fs::Watches& watches = kernel.view().watches();
  TRY(loop.Watch(TRY(watches.ReadinessFd()), [&] {
    const sentry::Kernel::Lock lock(kernel);
    watches.Service();
  }));
  kernel.network().CountUnreadWith([&kernel] { return sentry::CountUnreadBytes(kernel); });
  TRY(loop.Watch(kernel.network().poller().fd(), [&kernel] {
    const sentry::Kernel::Lock lock(kernel);
    kernel.network().poller().Service();
  }));
  return loop.Run(kLinger);
}

Errno ServeRun(const wire::Spec& spec, EventLoop& loop, sentry::Kernel& kernel, Walled& walled) {
  TRY(AwaitStart(walled.terminal.master.get()));
  walled.terminal.master = {};
  TRY(loop.Watch(wire::kControlFd, [&kernel] { ServeCommand(kernel); }));
  platform::Supervisor* supervisor = &kernel;
  if (walled.profile) {  // Never freed: the platform's threads use it.
    supervisor = MakeCallGuard(spec, *walled.profile, kernel, kernel, {walled.init}).release();
  }
  TRY(kernel.platform().Start(*supervisor));
  TRY(kernel.platform().Release(walled.init));
  return Serve(loop, kernel);
}

Errno ServeSpawns(const wire::Spec& spec, EventLoop& loop, sentry::Kernel& kernel,
                  Spawning& spawning, const Walled& walled) {
  if (spec.resident()) TRY(AwaitStart(-1));
  TRY(loop.Watch(wire::kControlFd, [&spawning] { spawning.ServeCommand(); }));
  TRY(loop.Watch(walled.spawner_channel.get(), [&spawning] { spawning.ServeSpawner(); }));
  platform::Supervisor* supervisor = &spawning;
  const std::initializer_list<platform::Tid> roots = {walled.init, walled.spawner};
  if (walled.profile) {  // Never freed: the platform's threads use it.
    supervisor = spec.container()
                     ? new sentry::ProfileGuard(*walled.profile, spawning, roots)
                     : MakeCallGuard(spec, *walled.profile, kernel, spawning, roots).release();
  }
  TRY(kernel.platform().Start(*supervisor));
  if (spec.resident()) TRY(kernel.platform().Release(walled.init));
  return Serve(loop, kernel);
}

[[noreturn]] void Fail(const absl::Status& status) { ReportFailure(Failed::SETUP, status); }

// Never returns, because nothing that the platform's threads use may be destroyed.
[[noreturn]] void Finish(const wire::Spec& spec, EventLoop& loop, ViewBuilder& builder,
                         sentry::Kernel& kernel, Walled& walled) {
  constexpr std::string_view kWhat = "the sentry cannot go on";
  const Result<OwnedFd> devpts =
      HasSpawner(spec) ? Duplicate(walled.mounts.terminals.get()) : OwnedFd();
  if (!devpts.ok()) Fail(ErrnoStatus(devpts.error(), kWhat));
  if (const absl::Status mounted = builder.AddMounts(kernel); !mounted.ok()) Fail(mounted);
  if (!spec.container()) {
    if (const absl::Status watched = WatchPaths(spec.paths(), kernel); !watched.ok()) Fail(watched);
  }
  if (HasSpawner(spec)) {
    if (spec.resident()) SetUpKeeper(kernel, walled.init, spec.process());
    Spawning spawning(kernel, loop,
                      {spec.container(), walled.init, walled.spawner, walled.spawner_channel.get(),
                       devpts->get()});
    Fail(ErrnoStatus(ServeSpawns(spec, loop, kernel, spawning, walled), kWhat));
  }
  const int terminal_fd = spec.terminal_streams_size() > 0 ? spec.terminal_streams(0) : 0;
  const absl::Status ready =
      SetUpInit(kernel, walled.init, spec.process(), walled.terminal, terminal_fd);
  Fail(ready.ok() ? ErrnoStatus(ServeRun(spec, loop, kernel, walled), kWhat) : ready);
}

// Returns only if it fails before there is a kernel.
absl::Status Run() {
  const wire::Spec spec = TRY_STATUS(ReadSpec());
  const sentry::Trapping trapping{.notify = spec.platform() == wire::Spec::NOTIFY,
                                  .all = spec.trap_all(),
                                  .see_refused = spec.trace() || spec.stats(),
                                  .strict = spec.strict(),
                                  .landlock = UnderLandlock(spec)};
  const auto loop = TRY_STATUS(Explain(EventLoop::Create(), "cannot set up the sentry"));
  platform::Platform platform(*loop, {[trapping](int number) { return trapping.Notifies(number); },
                                      spec.trace() || spec.stats()});
  const fs::IdMap ids{spec.host_identity().privileged(), spec.process().uid(), spec.process().gid(),
                      geteuid(), getegid()};
  Walled walled = TRY_STATUS(BuildWalls(spec, trapping, platform));

  const auto host =
      TRY_STATUS(Explain(fs::Host::Create(ids, walled.descriptors.handles), "no procfs"));
  if (UnderLandlock(spec)) host->RefuseDevices();
  ViewBuilder builder(spec, walled.mounts, *host);
  const auto network = TRY_STATUS(
      Explain(MakeNetwork(spec, walled.descriptors.channels), "cannot set up the network"));
  Auditing auditing(*loop, /*everything=*/!spec.container());
  const auto commands = TRY_STATUS(MakeCommandGuard(spec, *loop));
  sentry::Kernel kernel({.hostname = spec.hostname(),
                         .domainname = spec.container() ? spec.domainname() : "(none)",
                         .facts = std::move(walled.facts),
                         .guest_proc = std::move(walled.guest_proc),
                         .stand_ins = std::move(walled.mounts.stand_ins),
                         .observer = {OwnedFd(spec.trace() ? wire::kTraceFd : -1), spec.stats()},
                         .network = *network,
                         .evidence = auditing.evidence(),
                         .commands = commands.get(),
                         .rows = trapping.rows(),
                         .loader = UnderLandlock(spec) ? LoaderPath(spec) : "",
                         .fast_lane = WantsFastLane(spec, walled.profile),
                         .sysctls = SysctlsOf(spec),
                         .on_exit = [&kernel](int wait_status) { ReportExit(kernel, wait_status); },
                         .on_stop = ReportStopped},
                        *TRY_STATUS(builder.MakeRoot()), platform);
  auditing.Start(kernel);
  Finish(spec, *loop, builder, kernel, walled);
}

}  // namespace
}  // namespace picket::sandbox

int main(int count, char** arguments) {
  // Process 1's death ends every process of its namespace, so the guest cannot outlive the monitor.
  // Where there is no namespace, a keeper sees to that.
  if (picket::wire::StartedUnderLandlock(count, arguments)) {
    if (const picket::Result<> kept = picket::sandbox::StartKeeper(); !kept.ok())
      picket::sandbox::Fail(picket::ErrnoStatus(kept.error(), "cannot start the sentry's keeper"));
  } else if (getpid() != 1 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0) {
    picket::WriteAll(STDERR_FILENO, "picket-sentry is started by picket, not by hand\n")
        .IgnoreError();
    return 2;
  }
  picket::sandbox::ReportFailure(picket::wire::Report::Failed::SETUP, picket::sandbox::Run());
}
