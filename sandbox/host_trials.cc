#include "sandbox/host_trials.h"

#include <linux/filter.h>
#include <linux/kcmp.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>

#include "base/fd.h"
#include "sandbox/pipe.h"

namespace picket::sandbox::trials {
namespace {

// From Linux 6.6, and so missing from the headers of 6.1.
constexpr unsigned long kNotifySetFlags = SECCOMP_IOW(4, uint64_t);
constexpr unsigned long kSyncWakeUp = 1;

Result<OwnedFd> Listen() {
  sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  const sock_fprog program{.len = 1, .filter = &allow};
  TRY(Succeeded(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)));
  return Own(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                     SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
                     &program));
}

// All that the sentry does to a guest from outside. `fd` is open in `child`.
Result<> Inspect(pid_t child, int fd) {
  TRY(Succeeded(ptrace(PTRACE_SEIZE, child, nullptr, PTRACE_O_EXITKILL)));
  char byte = 0;
  const iovec where{&byte, 1};
  TRY(Succeeded(process_vm_readv(child, &where, 1, &where, 1, 0)));
  const OwnedFd process = TRY(Own(syscall(SYS_pidfd_open, child, 0)));
  TRY(Own(syscall(SYS_pidfd_getfd, process.get(), fd, 0)));
  return Ok{};
}

}  // namespace

// AppArmor can allow the namespaces to be made, and then deny every capability in them.
Result<> UseNamespaces() {
  TRY(Succeeded(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr)));
  const OwnedFd tmpfs = TRY(Own(syscall(SYS_fsopen, "tmpfs", FSOPEN_CLOEXEC)));
  TRY(Succeeded(syscall(SYS_fsconfig, tmpfs.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0)));
  return Succeeded(unshare(CLONE_NEWUSER));  // The guest's is nested in the sentry's.
}

Result<> MountProc() {
  TRY(Succeeded(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr)));
  return Succeeded(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr));
}

Result<> TraceChild() {
  Pipe life = TRY(MakePipe());
  const pid_t child = TRY(Checked(_Fork()));
  if (child == 0) {
    life.writer = OwnedFd();
    char byte = 0;
    _exit(static_cast<int>(read(life.reader.get(), &byte, 1)));
  }
  const Result<> inspected = Inspect(child, life.reader.get());
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  return inspected;
}

Result<> CompareDescriptors() {
  const Pipe pipe = TRY(MakePipe());
  return Succeeded(
      syscall(SYS_kcmp, getpid(), getpid(), KCMP_FILE, pipe.reader.get(), pipe.writer.get()));
}

Result<> TakeSeccompListener() {
  TRY(Listen());
  return Ok{};
}

Result<> SetSyncWakeUp() {
  const OwnedFd listener = TRY(Listen());
  return Succeeded(ioctl(listener.get(), kNotifySetFlags, kSyncWakeUp));
}

}  // namespace picket::sandbox::trials
