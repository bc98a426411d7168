// The rows that `--profile strict` and `--containment landlock` put in place of table.cc's.

#include "sentry/table/rows.h"

namespace picket::sentry {
namespace rows {
namespace {

// As a kernel without CONFIG_AF_UNIX_OOB.
constexpr SyscallRow WithoutUrgentData(const Allowed& not_urgent, SyscallRow row) {
  row.only_if = &not_urgent;
  row.error = Errno{EOPNOTSUPP};
  return row;
}

constexpr Text kNoSplice = "Lends pages to a pipe. On this errno, programs read and write instead.";
constexpr Text kNoCpuTimer = "No timer on a process's CPU time.";
constexpr Text kInTurn = "The kernel's, but never during another thread's EPOLL_CTL_ADD.";
constexpr Text kFromCopy =
    "Passing an epoll or inotify descriptor or a socket: EPERM, but for a TCP or UDP socket over a "
    "stream or sequenced packets. A message with descriptors, or in several pieces, does not carry "
    "its sender's credentials.";

constexpr auto kStrictRows = ByNumber(std::to_array<SyscallRow>({
    Refuse(CALL(splice), EINVAL, kNoSplice),
    Refuse(CALL(tee), EINVAL, kNoSplice),
    Refuse(CALL(vmsplice), EINVAL, kNoSplice),

    DirectIf(CALL(futex), "pxippx", forms::kStrictFutex, ENOSYS, "No priority inheritance."),

    DirectIf(CALL(timer_create), "ipp", forms::kStrictClocks, EINVAL, kNoCpuTimer),
    DirectIf(CALL(clock_nanosleep), "ixpp", forms::kStrictClocks, EINVAL, kNoCpuTimer),
    DirectIf(CALL(setitimer), "ipp", forms::kStrictItimer, EINVAL, kNoCpuTimer),

    // With these, the sentry sees every call that could put an epoll descriptor at a number.
    DirectOr(CALL(epoll_ctl), forms::kStrictEpollCtl, Bind<SysEpollAdd>(),
             "Adding an epoll descriptor: EPERM."),
    EmulateOrPass(CALL(epoll_create), Bind<SysEpollCreate>(), kInTurn),
    EmulateOrPass(CALL(epoll_create1), Bind<SysEpollCreate1>(), kInTurn),
    EmulateOrPass(CALL(dup), Bind<SysDup>(), kInTurn),
    EmulateOrPass(CALL(dup2), Bind<SysDup2>(), kInTurn),
    EmulateOrPass(CALL(dup3), Bind<SysDup3>(), kInTurn),
    DirectOr(CALL(fcntl), forms::kStrictFcntl, Bind<SysFcntlInTurn>(),
             "F_DUPFD and F_DUPFD_CLOEXEC are as dup. The rest is as above."),
    Refuse(CALL(pidfd_getfd), EPERM, "Would pass what sendmsg may not."),

    WithoutUrgentData(forms::kNotUrgent<3>,
                      DirectOr(CALL(sendto), forms::kStrictSendto, Bind<SysSendto>())),
    WithoutUrgentData(forms::kNotUrgent<3>,
                      DirectOr(CALL(recvfrom), forms::kStrictRecvfrom, Bind<SysRecvfrom>())),
    WithoutUrgentData(forms::kNotUrgent<2>,
                      EmulateStopped(CALL(sendmsg), Bind<SysSendmsgFromCopy>(), kFromCopy)),
    WithoutUrgentData(forms::kNotUrgent<3>,
                      EmulateStopped(CALL(sendmmsg), Bind<SysSendmmsgFromCopy>(),
                                     "As sendmsg, but no message carries credentials. It does not "
                                     "wait for room for the rest of a stream's message.")),
    WithoutUrgentData(forms::kNotUrgent<2>, EmulateOrPass(CALL(recvmsg), Bind<SysRecvmsg>())),
    WithoutUrgentData(forms::kNotUrgent<3>, EmulateOrPass(CALL(recvmmsg), Bind<SysRecvmmsg>())),
}));

constexpr Text kNoUser = "For a user: EPERM.";
constexpr Text kHostsIpc = "The IPC namespace is the host's.";

// The handlers of the other calls that name a process need no change.
constexpr auto kLandlockRows = ByNumber(std::to_array<SyscallRow>({
    EmulateOrPass(CALL(kill), Bind<SysKill>(), "A signal to all comes from the sentry."),
    EmulateOrPass(CALL(tkill), Bind<SysOnProcess>()),
    EmulateOrPass(CALL(tgkill), Bind<SysOnProcess>()),
    EmulateOrPass(CALL(rt_sigqueueinfo), Bind<SysOnProcess>()),
    EmulateOrPass(CALL(rt_tgsigqueueinfo), Bind<SysOnProcess>()),
    EmulateOrPass(CALL(pidfd_open), Bind<SysOnProcess>()),
    DirectOr(CALL(getpgid), forms::kOfCaller, Bind<SysOnProcess>()),
    DirectOr(CALL(getsid), forms::kOfCaller, Bind<SysOnProcess>()),
    DirectOr(CALL(setpgid), forms::kOfCaller, Bind<SysOnProcess>()),
    DirectOr(CALL(get_robust_list), forms::kOfCaller, Bind<SysOnProcess>()),
    DirectOr(CALL(sched_getparam), forms::kOfCaller, Bind<SysOnProcess>()),
    DirectOr(CALL(sched_getscheduler), forms::kOfCaller, Bind<SysOnProcess>()),
    DirectOr(CALL(sched_getattr), forms::kOfCaller, Bind<SysOnProcess>()),
    DirectOr(CALL(sched_rr_get_interval), forms::kOfCaller, Bind<SysOnProcess>()),
    EmulateOrPass(CALL(getpriority), Bind<SysGetpriority>(), kNoUser),
    EmulateOrPass(CALL(setpriority), Bind<SysSetpriorityOfGuest>(), kNoUser),
    EmulateOrPass(CALL(ioprio_get), Bind<SysIoprio>(), kNoUser),
    EmulateOrPass(CALL(ioprio_set), Bind<SysIoprio>(), kNoUser),
    DirectOr(CALL(clock_gettime), forms::kClockOfNoTask, Bind<SysReadCpuClock>()),
    DirectOr(CALL(clock_getres), forms::kClockOfNoTask, Bind<SysReadCpuClock>()),
    DirectOr(CALL(fcntl), forms::kLandlockFcntl, Bind<SysFcntlOwner>(),
             "An owner must be the guest's. The rest is as above."),

    Refuse(CALL(shmget), ENOSYS, kHostsIpc),
    Refuse(CALL(shmat), ENOSYS, kHostsIpc),
    Refuse(CALL(shmctl), ENOSYS, kHostsIpc),
}));

static_assert(NumbersAreUnique(kStrictRows) && NumbersAreUnique(kLandlockRows),
              "a call has two rows");

}  // namespace
}  // namespace rows

std::span<const SyscallRow> StrictRows() { return rows::kStrictRows; }

std::span<const SyscallRow> LandlockRows() { return rows::kLandlockRows; }

}  // namespace picket::sentry
