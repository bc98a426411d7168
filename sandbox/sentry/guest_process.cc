#include "sandbox/sentry/guest_process.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/keyctl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/c_strings.h"
#include "base/message.h"
#include "base/status.h"
#include "base/strings.h"
#include "platform/confinement.h"
#include "sandbox/sentry/host_mounts.h"
#include "sandbox/sentry/landlock_walls.h"
#include "wire/containment.h"

namespace picket::sandbox {
namespace {

// On the channel, the child sends kReady or what went wrong, and the parent one word to go on.
constexpr std::string_view kReady = "ready";
constexpr size_t kMaxMessage = 4096;

Result<> TakeStreams(const GuestStart& start) {
  TRY(Succeeded(setsid()));
  for (int number = 0; number < 3; ++number) {
    const int stream = start.streams[number];
    TRY(Checked(stream >= 0 ? dup2(stream, number) : close(number)));
  }
  if (start.spec.terminal_streams_size() > 0) {
    TRY(Succeeded(ioctl(static_cast<int>(start.spec.terminal_streams(0)), TIOCSCTTY, 0)));
  }
  return Succeeded(close_range(3, ~0U, CLOSE_RANGE_CLOEXEC));
}

// No namespace covers the caller's session key ring. Where we may not make the call, as under a
// container engine, neither may the guest.
Result<> LeaveKeyRing() {
  const Result<> left = Succeeded(syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, nullptr));
  return left.Is(ENOSYS) || left.Is(EPERM) ? Ok{} : left;
}

Result<> BecomeGuest(const GuestStart& start) {
  TRY(TakeStreams(start));
  if (UnderLandlock(start.spec)) return EnterGuestDomain(start.spec);
  TRY(Succeeded(chdir("/")));
  // Raw calls: libc would look for the other threads of the process that we were cloned from.
  const wire::Spec& spec = start.spec;
  TRY(Succeeded(
      syscall(SYS_setresgid, spec.process().gid(), spec.process().gid(), spec.process().gid())));
  TRY(Succeeded(
      syscall(SYS_setresuid, spec.process().uid(), spec.process().uid(), spec.process().uid())));
  return platform::KeepOnlyCapabilities(0);
}

// These return only on failure.

absl::Status EnterLoader(const GuestStart& start, int channel, std::vector<char*> arguments,
                         std::vector<char*> environment) {
  constexpr std::string_view kWhat = "cannot set up the guest's first process";
  TRY_STATUS(Explain(ReceiveMessage(channel, kMaxMessage), kWhat));
  TRY_STATUS(
      Explain(LeaveKeyRing(),
              "cannot give the guest its own key ring (raise the sysctl kernel.keys.maxkeys)"));
  TRY_STATUS(Explain(BecomeGuest(start), kWhat));
  const bool notify = start.spec.platform() == wire::Spec::NOTIFY;
  const Errno error =
      platform::EnterLoader(start.filter, notify, arguments.data(), environment.data());
  if (error == Errno{EBUSY}) {
    return absl::FailedPreconditionError(
        "another program already listens to this process's system calls: use --platform ptrace");
  }
  return ErrnoStatus(error, "cannot install the guest's seccomp filter (see `picket doctor`)");
}

// Returns the procfs of the new PID namespace.
absl::StatusOr<OwnedFd> NestNamespaces() {
  OwnedFd proc = TRY_STATUS(MountProcesses());
  TRY_STATUS(Explain(Succeeded(unshare(CLONE_NEWUSER)),
                     "cannot nest a user namespace (`picket doctor` names the remedy)"));
  return proc;
}

absl::Status RunInit(const GuestStart& start, int channel) {
  const OwnedFd proc =
      TRY_STATUS(UnderLandlock(start.spec) ? Explain(OpenAt(AT_FDCWD, ".", O_PATH), "no procfs")
                                           : NestNamespaces());
  TRY_STATUS(Explain(SendMessage(channel, kReady, proc.get()), "cannot report to the sentry"));
  // A spawned command comes later, with its Launch.
  const bool spawns = start.spec.container() || start.spec.resident();
  const wire::Process& command = spawns ? wire::Process::default_instance() : start.spec.process();
  std::vector<char*> arguments = CStrings(command.arguments());
  arguments.insert(arguments.begin(), const_cast<char*>("picket-init"));
  return EnterLoader(start, channel, std::move(arguments), CStrings(command.environment()));
}

absl::Status RunSpawner(GuestStart start, platform::Tid init, int channel) {
  constexpr std::string_view kWhat = "cannot join the guest's namespaces";
  const OwnedFd process =
      TRY_STATUS(Explain(Own(syscall(SYS_pidfd_open, HostPid(init), 0)), kWhat));
  // The user namespace last: it has no power over the other.
  for (const int kind : {CLONE_NEWPID, CLONE_NEWUSER}) {
    TRY_STATUS(Explain(Succeeded(setns(process.get(), kind)), kWhat));
  }
  TRY_STATUS(Explain(SendMessage(channel, kReady), "cannot report to the sentry"));
  // systemd signals a whole cgroup to stop it, and the command must have its time.
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  start.streams = {channel, -1, -1};
  return EnterLoader(start, channel, {const_cast<char*>("picket-spawner"), nullptr}, {nullptr});
}

// What the guest is to itself is what the kernel tells it in signals and socket credentials.
Result<> MapIds(int proc, pid_t pid, const wire::Spec& spec) {
  const auto map = [&](const char* file, uint32_t inside, uint32_t outside) -> Result<> {
    return WriteAll(TRY(OpenAt(proc, Cat(pid, "/", file), O_WRONLY)).get(),
                    Cat(inside, " ", outside, " 1\n"));
  };
  TRY(map("uid_map", spec.process().uid(), spec.host_identity().guest_uid()));
  return map("gid_map", spec.process().gid(), spec.host_identity().guest_gid());
}

// A step of the start fails in its own way if a child has been killed, which is then the cause. The
// child may still be on its way out.
absl::Status UnlessKilled(absl::Status failure) {
  constexpr int kLooks = 20;
  for (int look = 0; look < kLooks && !failure.ok(); ++look) {
    siginfo_t end{};
    if (waitid(P_ALL, 0, &end, WEXITED | WNOHANG) != 0 || end.si_code == CLD_EXITED) break;
    if (end.si_code == CLD_KILLED) return absl::InternalError("the guest was killed as it started");
    usleep(5000);
  }
  return failure;
}

}  // namespace

absl::StatusOr<GuestProcess> GuestProcess::Fork(
    unsigned long flags, absl::FunctionRef<absl::Status(int channel)> child) {
  constexpr std::string_view kWhat = "cannot start the guest's first process";
  SocketPair channel = TRY_STATUS(Explain(MakeMessagePair(), kWhat));
  const auto pid = static_cast<pid_t>(
      TRY_STATUS(Explain(Checked(syscall(SYS_clone, flags | SIGCHLD, 0, 0, 0, 0)), kWhat)));
  if (pid == 0) {
    channel.ours = {};  // So that it hears if we end.
    const absl::Status failure = child(channel.theirs.get());
    SendMessage(channel.theirs.get(), Cat(failure.message())).IgnoreError();
    _exit(1);
  }
  channel.theirs = {};
  GuestProcess guest(platform::Tid{pid}, std::move(channel.ours));
  Result<Message> first = ReceiveMessage(guest.channel_.get(), kMaxMessage);
  if (!first.ok()) return UnlessKilled(ErrnoStatus(first.error(), kWhat));
  if (first->bytes != kReady) return UnlessKilled(absl::InternalError(first->bytes));
  guest.proc_ = std::move(first->fd);
  return guest;
}

absl::StatusOr<GuestProcess> GuestProcess::Start(const GuestStart& start, int sentry_proc) {
  const auto run = [&](int channel) { return RunInit(start, channel); };
  if (UnderLandlock(start.spec)) return Fork(0, run);
  GuestProcess guest = TRY_STATUS(Fork(CLONE_NEWPID, run));
  const Result<> mapped = MapIds(sentry_proc, HostPid(guest.tid_), start.spec);
  if (!mapped.ok()) return UnlessKilled(ErrnoStatus(mapped.error(), "cannot map the guest's user"));
  return guest;
}

absl::StatusOr<GuestProcess> GuestProcess::StartSpawner(const GuestStart& start,
                                                        const GuestProcess& init) {
  return Fork(0, [&](int channel) { return RunSpawner(start, init.tid_, channel); });
}

absl::Status GuestProcess::Proceed(platform::Platform& platform) {
  constexpr std::string_view kUntraced =
      "cannot trace the guest (`picket doctor` names the remedy)";
  TRY_STATUS(UnlessKilled(Explain(platform.Attach(tid_), kUntraced).status()));
  return UnlessKilled(
      Explain(SendMessage(channel_.get(), "go"), "the guest's first process has gone").status());
}

absl::Status GuestProcess::AwaitLoader(platform::Platform& platform) {
  if (platform.AwaitLoader(tid_).ok()) return absl::OkStatus();
  const Result<Message> reason = ReceiveMessage(channel_.get(), kMaxMessage, MSG_DONTWAIT);
  if (reason.ok()) return absl::InternalError(reason->bytes);
  return absl::InternalError(
      "cannot run the loader: the arguments are too long, a security module forbids it, or it was "
      "killed");
}

}  // namespace picket::sandbox
