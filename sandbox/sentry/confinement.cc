#include "sandbox/sentry/confinement.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/kcmp.h>
#include <linux/sockios.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "base/status.h"
#include "netstack/stand_in.h"
#include "platform/confinement.h"
#include "platform/notify_ioctls.h"

namespace picket::sandbox {
namespace {

using platform::AllowList;
using platform::FilterAction;
using platform::HasNone;
using platform::IntIs;

constexpr uint64_t kSetIdBits = S_ISUID | S_ISGID;

// base/thread.h.
void AllowThreads(AllowList& allow) {
  allow.OneOf(SYS_clone, 0,
              {CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM |
               CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID});
  allow.filter.rules.push_back({SYS_clone3, FilterAction::kFail});  // libc falls back to clone.
}

// fs/, beneath the granted trees. Nothing here can make a device, nor a set-id file outside a
// container.
void AllowFiles(AllowList& allow, bool container) {
  allow.Any({SYS_read,
             SYS_write,
             SYS_pread64,
             SYS_pwrite64,
             SYS_lseek,
             SYS_close,
             SYS_statx,
             SYS_fstat,
             SYS_newfstatat,
             SYS_fstatfs,
             SYS_getdents64,
             SYS_readlinkat,
             SYS_faccessat2,
             SYS_mkdirat,
             SYS_symlinkat,
             SYS_linkat,
             SYS_unlinkat,
             SYS_renameat,
             SYS_renameat2,
             SYS_fchownat,
             SYS_utimensat,
             SYS_truncate,
             SYS_ftruncate,
             SYS_copy_file_range,
             SYS_sendfile,
             SYS_fsync,
             SYS_fdatasync,
             SYS_syncfs,
             SYS_flock,
             SYS_getxattr,
             SYS_listxattr,
             SYS_setxattr,
             SYS_removexattr,
             SYS_memfd_create,
             SYS_inotify_init1,
             SYS_inotify_add_watch,
             SYS_inotify_rm_watch});
  allow.If(SYS_openat, HasNone(3, kSetIdBits));
  if (container) {
    allow.Any({SYS_fchmodat});
  } else {
    allow.If(SYS_fchmodat, HasNone(2, kSetIdBits));
  }
  for (const uint64_t type : {S_IFIFO, S_IFSOCK}) {
    allow.If(SYS_mknodat, {2, S_IFMT | kSetIdBits, type});
  }
  allow.OneOf(SYS_fcntl, 1, {F_DUPFD_CLOEXEC, F_GETFL, F_OFD_SETLK, F_OFD_SETLKW});
  allow.OneOf(SYS_fcntl, 1, {F_ADD_SEALS});  // sentry/lane/board.cc.
}

// The event loop, the control socket and inotify's queues.
void AllowMessages(AllowList& allow) {
  allow.Any({SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_wait, SYS_signalfd4, SYS_sendmsg,
             SYS_recvmsg, SYS_shutdown});
  allow.filter.rules.push_back({SYS_socketpair,
                                FilterAction::kAllow,
                                {IntIs(0, AF_UNIX), IntIs(1, SOCK_SEQPACKET | SOCK_CLOEXEC)}});
  allow.OneOf(SYS_ioctl, 1, {FIONBIO, FIONREAD, SIOCOUTQ, TIOCGPTN});
  allow.OneOf(SYS_ioctl, 1, {TIOCSPTLCK, TIOCGPTPEER});  // process_setup.cc opens terminals.
  // sentry/ipc/posix_queues.cc.
  allow.OneOf(SYS_pipe2, 1, {O_CLOEXEC});
  allow.OneOf(SYS_fcntl, 1, {F_SETPIPE_SZ});
}

// netstack/stand_in.cc. Only Unix sockets, in a network namespace that holds nothing but the
// sandbox's. For what these and the next reach under Landlock, see docs/landlock.md.
void AllowStandIns(AllowList& allow) {
  allow.OneOf(SYS_socket, 0, {AF_UNIX});
  allow.Any({SYS_listen, SYS_accept4, SYS_getsockname, SYS_getpeername, SYS_poll, SYS_bind});
  allow.Any({SYS_timerfd_create, SYS_timerfd_settime});  // netstack/outside.cc looks for closes.
  // A path could lead to a host's socket in a granted tree, but only by way of a descriptor, and
  // these sizes leave room for no path as long as "1/fd/0".
  static_assert(netstack::stand_in::kNameSize - sizeof(sa_family_t) < sizeof "1/fd/0" - 1);
  allow.OneOf(SYS_connect, 2, {sizeof(sa_family_t), netstack::stand_in::kNameSize});
  allow.OneOf(SYS_getsockopt, 1, {SOL_SOCKET});
  for (const int option : netstack::kStandInOptions) {
    allow.filter.rules.push_back(
        {SYS_setsockopt, FilterAction::kAllow, {IntIs(1, SOL_SOCKET), IntIs(2, option)}});
  }
}

// platform/ and the handlers, on the guest: the only other processes in the sentry's PID namespace.
void AllowSupervision(AllowList& allow) {
  allow.Any({SYS_wait4, SYS_waitid, SYS_process_vm_readv, SYS_process_vm_writev, SYS_pidfd_open,
             SYS_pidfd_getfd, SYS_kill, SYS_tgkill, SYS_getpgid, SYS_prlimit64, SYS_sysinfo});
  allow.Any({SYS_rt_sigtimedwait});                // platform/stop_queue.cc.
  allow.Any({SYS_sched_setaffinity, SYS_getcpu});  // platform/tether.cc.
  allow.OneOf(SYS_kcmp, 2, {KCMP_FILE, KCMP_VM, KCMP_FILES, KCMP_SIGHAND, KCMP_IO, KCMP_SYSVSEM});
  allow.OneOf(SYS_shmctl, 1, {SHM_INFO, SHM_STAT_ANY});  // sentry/ipc/ only looks.
  allow.OneOf(SYS_ptrace, 0,
              {PTRACE_CONT, PTRACE_SYSCALL, PTRACE_LISTEN, PTRACE_INTERRUPT, PTRACE_GETREGS,
               PTRACE_SETREGS, PTRACE_GETEVENTMSG, PTRACE_GETSIGINFO, PTRACE_SETSIGINFO,
               PTRACE_GETSIGMASK, PTRACE_SETSIGMASK});
  // platform/debug/requests.cc.
  allow.OneOf(SYS_ptrace, 0,
              {PTRACE_SINGLESTEP, PTRACE_PEEKTEXT, PTRACE_PEEKDATA, PTRACE_PEEKUSER,
               PTRACE_POKETEXT, PTRACE_POKEDATA, PTRACE_POKEUSER, PTRACE_GETFPREGS,
               PTRACE_SETFPREGS, PTRACE_GETREGSET, PTRACE_SETREGSET});
  allow.OneOf(SYS_ioctl, 1,
              {SECCOMP_IOCTL_NOTIF_RECV, SECCOMP_IOCTL_NOTIF_SEND, SECCOMP_IOCTL_NOTIF_ADDFD,
               platform::kNotifySetFlags});
}

}  // namespace

platform::Filter SentryFilter(bool container) {
  AllowList allow;
  AllowRuntime(allow);
  AllowThreads(allow);
  AllowFiles(allow, container);
  AllowMessages(allow);
  AllowStandIns(allow);
  AllowSupervision(allow);
  return allow.filter;
}

absl::Status DropSentryCapabilities(bool container) {
  const uint64_t kept = 1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER |
                        (container ? 1U << CAP_FSETID : 0);
  return Explain(platform::KeepOnlyCapabilities(kept), "cannot drop the sentry's capabilities")
      .status();
}

}  // namespace picket::sandbox
