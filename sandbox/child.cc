#include "sandbox/child.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "base/descendants.h"
#include "base/message.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/containment.h"
#include "sandbox/paths.h"

namespace picket::sandbox {
namespace {

constexpr unsigned long kNamespaces = CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET |
                                      CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;

bool SysctlIs(const std::string& name, std::string_view value) {
  const Result<std::string> content = ReadFileAt(AT_FDCWD, "/proc/sys/" + name, 64);
  return content.ok() && *content == Cat(value, "\n");
}

// With SIGCHLD ignored, which survives exec, the kernel would discard our children's statuses.
void StopIgnoringChildren() {
  struct sigaction action {};
  if (sigaction(SIGCHLD, nullptr, &action) == 0 && action.sa_handler == SIG_IGN) {
    signal(SIGCHLD, SIG_DFL);
  }
}

Result<> WriteProcFile(pid_t pid, const char* name, std::string_view content) {
  const OwnedFd file = TRY(OpenAt(AT_FDCWD, Cat("/proc/", pid, "/", name), O_WRONLY));
  return WriteAll(file.get(), content);
}

Result<> WriteMaps(pid_t pid, const IdMaps& maps) {
  if (!maps.privileged) TRY(WriteProcFile(pid, "setgroups", "deny"));
  TRY(WriteProcFile(pid, "uid_map", maps.uid_map));
  return WriteProcFile(pid, "gid_map", maps.gid_map);
}

// An installation's programs are in PREFIX/libexec/picket: see packaging/CMakeLists.txt.
std::string AppArmorRemedy() {
  const Result<std::string> self = ReadLinkAt(AT_FDCWD, "/proc/self/exe");
  const std::string folder = Parent(self.ok() ? *self : "/");
  std::string profile = Join(Parent(Parent(folder)), "share/picket/apparmor/picket");
  if (access(profile.c_str(), F_OK) != 0) profile = "packaging/apparmor/picket of the source";
  return Cat("as root, copy the AppArmor profile ", profile, " to /etc/apparmor.d, see that it ",
             "covers ", folder, ", and run `apparmor_parser -r /etc/apparmor.d/picket`; or, for ",
             "every program, run `sysctl kernel.apparmor_restrict_unprivileged_userns=0`");
}

absl::Status NamespaceError(Errno error, std::string_view what) {
  absl::Status cause = ErrnoStatus(error, what);
  if (error == Errno{EAGAIN} || error == Errno{ENOMEM} || error == Errno{EMFILE}) return cause;
  const char* otherwise =
      CheckLandlockHost().ok() ? "; or see `picket doctor` on --containment landlock" : "";
  return absl::FailedPreconditionError(
      Cat(cause.message(), "; ", UserNamespaceRemedy(), otherwise));
}

// The parent holds the other end of `gate` until the child has answered through it, so a parent
// that died before the death signal was set cannot go unnoticed.
[[noreturn]] void RunChild(int gate, bool in_namespaces, Child::Body body) {
  char byte = 0;
  if (TEMP_FAILURE_RETRY(read(gate, &byte, 1)) != 1) _exit(ECHILD);
  // Root may have been in any group. Changing ids clears the death signal, so it comes first.
  if (in_namespaces &&
      (syscall(SYS_setresgid, 0, 0, 0) != 0 || syscall(SYS_setresuid, 0, 0, 0) != 0)) {
    _exit(errno);
  }
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || !SendMessage(gate, "!").ok()) _exit(ECHILD);
  close(gate);
  _exit(body());
}

}  // namespace

absl::StatusOr<Child> Child::Start(Body body) { return Clone(nullptr, 0, body); }

absl::StatusOr<Child> Child::StartKeeper(Body body) {
  Child child = TRY_STATUS(Start(body));
  child.keeper_ = true;
  return child;
}

absl::StatusOr<Child> Child::StartInNamespaces(const IdMaps& maps, Body body, Network network) {
  return Clone(&maps, network == Network::kOwn ? kNamespaces : kNamespaces & ~CLONE_NEWNET, body);
}

absl::StatusOr<Child> Child::Clone(const IdMaps* maps, unsigned long namespaces, Body body) {
  constexpr std::string_view kWhat = "cannot start a process";
  StopIgnoringChildren();
  SocketPair gate = TRY_STATUS(Explain(MakeMessagePair(), kWhat));
  int pidfd = -1;
  // Not clone3, which container engines refuse.
  const unsigned long flags = SIGCHLD | CLONE_PIDFD | namespaces;
  const Result<long> pid = Checked(syscall(SYS_clone, flags, nullptr, &pidfd, nullptr, nullptr));
  if (!pid.ok()) {
    if (maps == nullptr) return ErrnoStatus(pid.error(), kWhat);
    return NamespaceError(pid.error(), "cannot make the sandbox's namespaces");
  }
  if (*pid == 0) {
    gate.ours = OwnedFd();
    RunChild(gate.theirs.get(), maps != nullptr, body);
  }

  Child child(static_cast<pid_t>(*pid), OwnedFd(pidfd));
  gate.theirs = OwnedFd();
  const Result<> mapped = maps != nullptr ? WriteMaps(child.pid_, *maps) : Ok{};
  const Result<> sent = mapped.ok() ? SendMessage(gate.ours.get(), "!") : mapped;
  const Result<Message> answer = sent.ok() ? ReceiveMessage(gate.ours.get(), 1) : sent.error();
  if (answer.ok()) return child;
  // It exits when the gate closes, unless it has been killed, which then explains the rest.
  shutdown(gate.ours.get(), SHUT_RDWR);
  if (const Result<int> status = child.Reap(); status.ok() && WIFSIGNALED(*status)) {
    return absl::InternalError(Cat(kWhat, ": it ", DescribeWaitStatus(*status)));
  }
  if (!mapped.ok()) return NamespaceError(mapped.error(), "cannot map the sandbox's user ids");
  return ErrnoStatus(answer.error(), kWhat);
}

Child::~Child() {
  if (!pidfd_.valid()) return;
  Kill();
  Reap().IgnoreError();
}

void Child::Kill() const {
  syscall(SYS_pidfd_send_signal, pidfd_.get(), keeper_ ? SIGTERM : SIGKILL, nullptr, 0);
  if (keeper_) syscall(SYS_pidfd_send_signal, pidfd_.get(), SIGCONT, nullptr, 0);
}

void Child::KillDescendants() const {
  for (const pid_t pid : DescendantsOf(pid_)) kill(pid, SIGKILL);
}

Result<int> Child::Reap() {
  pidfd_ = OwnedFd();
  int status = 0;
  TRY(Checked(TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0))));
  return status;
}

std::string UserNamespaceRemedy() {
  for (const char* kind : {"user", "pid", "mnt", "net", "ipc", "uts", "cgroup"}) {
    if (SysctlIs(Cat("user/max_", kind, "_namespaces"), "0")) {
      return Cat("run `sysctl user.max_", kind, "_namespaces=16384` as root");
    }
  }
  if (geteuid() != 0 && SysctlIs("kernel/unprivileged_userns_clone", "0")) {
    return "run `sysctl kernel.unprivileged_userns_clone=1` as root";
  }
  if (geteuid() != 0 && SysctlIs("kernel/apparmor_restrict_unprivileged_userns", "1")) {
    return AppArmorRemedy();
  }
  return "Picket needs to make user namespaces: leave any chroot, check the limits in "
         "/proc/sys/user, and start a container with CAP_SETUID, CAP_SETGID, CAP_SETFCAP and a "
         "seccomp profile that allows them (Docker: --security-opt seccomp=unconfined)";
}

std::string DescribeWaitStatus(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return Cat("exited with status ", WEXITSTATUS(wait_status));
  const char* name = sigabbrev_np(WTERMSIG(wait_status));
  if (name == nullptr) return Cat("was killed by signal ", WTERMSIG(wait_status));
  return Cat("was killed by SIG", name);
}

}  // namespace picket::sandbox
