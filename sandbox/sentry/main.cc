// picket-sentry. The monitor starts it as wire/launch.h says.
//
// It first builds the two walls, with the powers that new namespaces give it, while no guest code
// has run and no guest data has been read. Then it gives those powers up, and serves.

#include <fcntl.h>
#include <grp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/status.h"
#include "base/strings.h"
#include "netstack/stack.h"
#include "sandbox/sentry/confinement.h"
#include "sandbox/sentry/control.h"
#include "sandbox/sentry/guest_process.h"
#include "sandbox/sentry/host_mounts.h"
#include "sandbox/sentry/view_builder.h"
#include "sentry/kernel.h"
#include "sentry/program.h"
#include "sentry/sweep.h"
#include "sentry/table/guest_filter.h"
#include "sentry/terminals.h"
#include "wire/launch.h"

namespace picket::sandbox {
namespace {

using Failed = wire::Report::Failed;

constexpr size_t kMaxSpec = size_t{64} << 20;

// About the gap between the stops of one fork and exec.
constexpr absl::Duration kLinger = absl::Microseconds(150);

struct Terminal {
  OwnedFd master;
  OwnedFd peer;
};

// What the sentry has when it is confined.
struct Walled {
  HostMounts mounts;
  sentry::HostFacts facts;
  Terminal terminal;
  platform::Tid init{};
  OwnedFd guest_proc;
  size_t max_handles = 0;
};

absl::StatusOr<wire::Spec> ReadSpec() {
  const OwnedFd file(wire::kSpecFd);
  wire::Spec spec;
  if (!spec.ParseFromString(
          TRY_STATUS(Explain(ReadAll(file.get(), kMaxSpec), "no sandbox spec"))) ||
      spec.process().arguments_size() == 0) {
    return absl::InvalidArgumentError("malformed sandbox spec");
  }
  return spec;
}

Result<Terminal> OpenTerminal(int devpts) {
  Terminal terminal{TRY(OpenAt(devpts, "ptmx", O_RDWR | O_NOCTTY))};
  const int locked = 0;
  TRY(Succeeded(ioctl(terminal.master.get(), TIOCSPTLCK, &locked)));
  terminal.peer =
      TRY(Own(ioctl(terminal.master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)));
  return terminal;
}

// What the guest must inherit too.
Result<> ShedInheritance(const wire::Spec& spec) {
  umask(0);
  if (spec.host_identity().privileged()) TRY(Succeeded(setgroups(0, nullptr)));
  TRY(Succeeded(sethostname(spec.hostname().data(), spec.hostname().size())));
  // The monitor opened these through the host's own, writable, mount.
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO}) TRY(Checked(dup2(STDERR_FILENO, fd)));
  return Ok{};
}

// What it must not. Returns how many descriptors the view may keep open for speed.
Result<size_t> SetOwnLimits() {
  sigset_t all;
  sigfillset(&all);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGSYS}) sigdelset(&all, fault);
  TRY(Succeeded(sigprocmask(SIG_SETMASK, &all, nullptr)));
  const rlimit no_core{0, 0};
  TRY(Succeeded(setrlimit(RLIMIT_CORE, &no_core)));
  rlimit files{};
  TRY(Succeeded(getrlimit(RLIMIT_NOFILE, &files)));
  files.rlim_cur = files.rlim_max;
  TRY(Succeeded(setrlimit(RLIMIT_NOFILE, &files)));
  return std::clamp<size_t>(files.rlim_cur / 4, 16, 4096);
}

absl::StatusOr<GuestProcess> StartGuest(const wire::Spec& spec, const sentry::Trapping& trapping,
                                        const Walled& walled) {
  const platform::FilterProgram filter =
      TRY_STATUS(platform::CompileFilter(trapping.GuestFilter()));
  GuestStart start{spec, filter};
  std::vector<OwnedFd> pipes;  // The guest alone must hold them, or they would never end.
  for (int stream = 0; stream < 3; ++stream) {
    const bool on_terminal = std::ranges::count(spec.terminal_streams(), stream) > 0;
    start.streams[stream] = on_terminal ? walled.terminal.peer.get()
                                        : pipes.emplace_back(wire::kFirstStreamFd + stream).get();
  }
  return GuestProcess::Start(start, walled.mounts.proc.get());
}

absl::StatusOr<Walled> BuildWalls(const wire::Spec& spec, const sentry::Trapping& trapping,
                                  platform::Platform& platform) {
  TRY_STATUS(Explain(ShedInheritance(spec), "cannot set up the sentry"));
  Walled walled{.facts = sentry::HostFacts::Gather()};
  walled.mounts = TRY_STATUS(GrantMounts(spec));
  if (spec.terminal_streams_size() > 0) {
    walled.terminal = TRY_STATUS(Explain(OpenTerminal(walled.mounts.terminals.get()),
                                         "cannot open a terminal for the guest"));
  }
  GuestProcess guest = TRY_STATUS(StartGuest(spec, trapping, walled));
  walled.init = guest.tid();
  walled.guest_proc = guest.TakeProc();
  walled.max_handles = TRY_STATUS(Explain(SetOwnLimits(), "cannot set up the sentry"));
  const platform::FilterProgram own_filter = TRY_STATUS(platform::CompileFilter(SentryFilter()));
  TRY_STATUS(EnterEmptyRoot(walled.mounts.proc.get()));
  TRY_STATUS(guest.RunToLoader(platform));
  TRY_STATUS(ConfineSentry(own_filter));
  return walled;
}

std::string SearchPath(const wire::Spec& spec) {
  for (const std::string& variable : spec.process().environment()) {
    if (variable.starts_with("PATH=")) return variable.substr(5);
  }
  return "/usr/local/bin:/usr/bin:/bin";
}

absl::Status AddInit(const wire::Spec& spec, Walled& walled, sentry::Kernel& kernel) {
  const sentry::Identity identity(spec.process().uid(), spec.process().gid(),
                                  {spec.process().groups().begin(), spec.process().groups().end()});
  sentry::Task& init =
      kernel.AddInit(walled.init, identity, {kernel.view().root(), spec.process().umask()});
  // As a process that inherits its working directory, it need not be able to reach it.
  const fs::Credentials almighty{.capabilities = ~uint64_t{0}};
  init.context().directory = TRY_STATUS(
      Explain(fs::Walk({kernel.view(), almighty})
                  .Resolve(kernel.view().root(), spec.process().working_directory() + "/", true),
              "cannot enter " + spec.process().working_directory()));

  std::optional<int> terminal_fd;
  // We keep it open: the monitor would take a moment with no opener for the end of the output.
  if (const OwnedFd& peer = walled.terminal.peer; peer.valid()) {
    constexpr std::string_view kWhat = "cannot give the guest its terminal";
    terminal_fd = spec.terminal_streams(0);
    const fs::NodePtr node = TRY_STATUS(
        Explain(ClaimTerminal(kernel, walled.terminal.master.get(), identity.ForFiles()), kWhat));
    TRY_STATUS(Explain(kernel.open_files().Note(peer.get(), node), kWhat));
  }
  absl::Status found =
      PrepareInit(init, spec.process().arguments(0), SearchPath(spec), terminal_fd);
  if (!found.ok()) {
    ReportFailure(absl::IsNotFound(found) ? Failed::NOT_FOUND : Failed::NOT_EXECUTABLE, found);
  }
  return found;
}

Result<std::unique_ptr<netstack::Stack>> MakeNetwork(const wire::Spec& spec, size_t max_handles) {
  return netstack::Stack::Create(
      {.gate = OwnedFd(spec.gate() ? wire::kGateFd : -1),
       .monitor = TRY(Duplicate(wire::kControlFd)),
       .host_sockets = {spec.host_unix_sockets().begin(), spec.host_unix_sockets().end()},
       .max_channels = 2 * max_handles,
       .container = netstack::ContainerConfigOf(spec)});
}

Errno Serve(EventLoop& loop, platform::Platform& platform, sentry::Kernel& kernel, OwnedFd master) {
  TRY(AwaitStart(master.get()));
  master = {};
  TRY(loop.Watch(wire::kControlFd, [&kernel] { ServeCommand(kernel); }));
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
  TRY(platform.Start(kernel));
  return loop.Run(kLinger);
}

// Returns only if it fails before there is a kernel.
absl::Status Run() {
  const wire::Spec spec = TRY_STATUS(ReadSpec());
  const sentry::Trapping trapping{.notify = spec.platform() == wire::Spec::NOTIFY,
                                  .all = spec.trap_all(),
                                  .see_refused = spec.trace() || spec.stats()};
  const auto loop = TRY_STATUS(Explain(EventLoop::Create(), "cannot set up the sentry"));
  platform::Platform platform(*loop, {[trapping](int number) { return trapping.Notifies(number); },
                                      spec.trace() || spec.stats()});
  Walled walled = TRY_STATUS(BuildWalls(spec, trapping, platform));

  const fs::IdMap ids{spec.host_identity().privileged(), spec.process().uid(),
                      spec.process().gid()};
  const auto host = TRY_STATUS(Explain(fs::Host::Create(ids, walled.max_handles), "no procfs"));
  ViewBuilder builder(spec, walled.mounts, *host);
  const auto network =
      TRY_STATUS(Explain(MakeNetwork(spec, walled.max_handles), "cannot set up the network"));
  sentry::Kernel kernel({.hostname = spec.hostname(),
                         .facts = std::move(walled.facts),
                         .guest_proc = std::move(walled.guest_proc),
                         .stand_ins = std::move(walled.mounts.stand_ins),
                         .observer = {OwnedFd(spec.trace() ? wire::kTraceFd : -1), spec.stats()},
                         .network = *network,
                         .on_exit = [&kernel](int wait_status) { ReportExit(kernel, wait_status); },
                         .on_stop = ReportStopped},
                        *TRY_STATUS(builder.MakeRoot()), platform);
  absl::Status status = builder.AddMounts(kernel);
  if (status.ok()) status = AddInit(spec, walled, kernel);
  if (status.ok()) {
    status = ErrnoStatus(Serve(*loop, platform, kernel, std::move(walled.terminal.master)),
                         "the sentry cannot go on");
  }
  ReportFailure(Failed::SETUP, status);  // Here, because none of the above may be destroyed.
}

}  // namespace
}  // namespace picket::sandbox

int main() {
  // Process 1's death ends every process of its namespace, so the guest cannot outlive the monitor.
  if (getpid() != 1 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0) {
    picket::WriteAll(STDERR_FILENO, "picket-sentry is started by picket, not by hand\n")
        .IgnoreError();
    return 2;
  }
  picket::sandbox::ReportFailure(picket::wire::Report::Failed::SETUP, picket::sandbox::Run());
}
