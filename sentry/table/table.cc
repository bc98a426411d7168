#include "sentry/table/table.h"

#include "sentry/identity.h"
#include "sentry/table/rows.h"

namespace picket::sentry {
namespace rows {
namespace {

constexpr platform::ArgumentTest kRealFstat{2, ~uint64_t{0}, platform::loader::kRealFstat};

constexpr Text kExec =
    "64-bit programs only. Set-id bits have effect only in a container, and in the root's layer. "
    "No ETXTBSY for a file that "
    "is open for writing.";
constexpr Text kNoSetIdOnHost = "Outside a container, a host tree gets no set-id bit.";
constexpr Text kNoMoreThanHost = "No capability lets it raise a hard limit.";
constexpr Text kRestartsTimeout = "An ignored signal starts the timeout again, once.";
constexpr Text kSentForCaller =
    "A Unix datagram that is sent to an address does not carry its sender's credentials.";
constexpr Text kUserXattrs = "Only `user.` attributes and, in a layer, ACLs.";

constexpr Text kForeign = "For 32-bit code.";
constexpr Text kHandles = "A file handle is a name that passes the view by.";
constexpr Text kHostWide = "Acts on the whole host.";
constexpr Text kKernelCode = "Would run code in the host kernel.";
constexpr Text kKeys = "The kernel's key rings are not per sandbox.";
constexpr Text kLittleUsed = "More of the host kernel, for little use.";
constexpr Text kMounts = "The view's mounts are fixed when it starts.";
constexpr Text kNoLandlock = "Would judge the host's paths, which the guest does not use.";
constexpr Text kNoNuma = "As a kernel without NUMA.";
constexpr Text kObsolete = "Obsolete.";
constexpr Text kTooNew = "As Linux 6.1.";
constexpr Text kUring = "Its operations pass the filter by.";

constexpr auto kSyscalls = ByNumber(std::to_array<SyscallRow>({
    // Reading and writing descriptors.
    Direct(CALL(read), "fpl"),
    Direct(CALL(write), "fbl"),
    Direct(CALL(pread64), "fpll"),
    Direct(CALL(pwrite64), "fbll"),
    Direct(CALL(readv), "fpi"),
    Direct(CALL(writev), "fpi"),
    Direct(CALL(preadv), "fpil"),
    Direct(CALL(pwritev), "fpil"),
    Direct(CALL(preadv2), "fpillx"),
    Direct(CALL(pwritev2), "fpillx"),
    Direct(CALL(sendfile), "ffpl"),
    Direct(CALL(splice), "fpfplx"),
    Direct(CALL(tee), "fflx"),
    Direct(CALL(vmsplice), "fplx"),
    Direct(CALL(copy_file_range), "fpfplx"),
    Direct(CALL(ftruncate), "fl"),
    Direct(CALL(fallocate), "fxll"),
    Direct(CALL(fadvise64), "flli"),
    Direct(CALL(readahead), "fll"),
    Direct(CALL(sync_file_range), "fllx"),
    Direct(CALL(close), "f"),
    Direct(CALL(dup), "f"),
    Direct(CALL(dup2), "ff"),
    Direct(CALL(dup3), "ffx"),
    Direct(CALL(pipe), "p"),
    DirectIf(CALL(pipe2), "px", forms::kPipe, EINVAL),
    DirectIf(CALL(memfd_create), "sx", forms::kMemfd, EINVAL),
    DirectOr(CALL(close_range), forms::kCloseRange, Bind<SysCloseRange>()),
    DirectOr(CALL(lseek), forms::kLseek, Bind<SysLseek>(),
             "A seek to the start makes a file of /proc afresh."),
    DirectOr(CALL(fcntl), forms::kFcntl, Bind<SysFcntl>(),
             "Locks are emulated; a threaded process gets no EDEADLK. Taking a lease or a watch: "
             "EINVAL."),
    DirectOr(CALL(ioctl), forms::kIoctl, Bind<SysIoctl>(),
             "TIOCGPTPEER and interface queries are emulated. TIOCSTI: EPERM. Reflinks: "
             "EOPNOTSUPP. Others: ENOTTY."),
    Emulate(CALL(flock), Bind<SysFlock>(),
            "On a directory, not shared with the host. On a device in /dev: ENOLCK."),
    Emulate(CALL(fsync), Bind<SysFsync>()),
    Emulate(CALL(fdatasync), Bind<SysFdatasync>()),
    Emulate(CALL(sync), Bind<SysSync>(),
            "Flushes only the host file systems that the sandbox writes to."),
    Emulate(CALL(syncfs), Bind<SysSyncfs>()),

    // Waiting for descriptors.
    Direct(CALL(poll), "pli"),
    Direct(CALL(ppoll), "plppl"),
    Direct(CALL(select), "ipppp"),
    Direct(CALL(pselect6), "ippppp"),
    Direct(CALL(epoll_create), "i"),
    Direct(CALL(epoll_create1), "x"),
    Direct(CALL(epoll_ctl), "fifp"),
    Direct(CALL(epoll_wait), "fpii", kRestartsTimeout),
    Direct(CALL(epoll_pwait), "fpiipl", kRestartsTimeout),
    Direct(CALL(epoll_pwait2), "fpippl", kRestartsTimeout),
    Direct(CALL(eventfd), "i"),
    Direct(CALL(eventfd2), "ix"),
    Direct(CALL(signalfd), "fpl"),
    Direct(CALL(signalfd4), "fplx"),
    Direct(CALL(timerfd_create), "ix"),
    Direct(CALL(timerfd_settime), "fxpp"),
    Direct(CALL(timerfd_gettime), "fp"),

    // Paths.
    Emulate(CALL(open), Bind<SysOpen>()),
    Emulate(CALL(creat), Bind<SysCreat>()),
    Emulate(CALL(openat), Bind<SysOpenat>(),
            "Set-id bits that a write would drop go at the open. F_GETFL does not show O_NOFOLLOW "
            "or O_NOATIME. With a full descriptor table, a missing file is ENOENT, not EMFILE."),
    Emulate(CALL(openat2), Bind<SysOpenat2>()),
    Emulate(CALL(stat), Bind<SysStat>()),
    Emulate(CALL(lstat), Bind<SysLstat>()),
    EmulateUnless(CALL(fstat), kRealFstat, Bind<SysFstat>(),
                  "Direct with the fast lane's mark as a third argument."),
    Emulate(CALL(newfstatat), Bind<SysNewfstatat>()),
    Emulate(CALL(statx), Bind<SysStatx>()),
    Emulate(CALL(statfs), Bind<SysStatfs>()),
    Emulate(CALL(fstatfs), Bind<SysFstatfs>()),
    Emulate(CALL(access), Bind<SysAccess>()),
    Emulate(CALL(faccessat), Bind<SysFaccessat>()),
    Emulate(CALL(faccessat2), Bind<SysFaccessat2>()),
    Emulate(CALL(readlink), Bind<SysReadlink>()),
    Emulate(CALL(readlinkat), Bind<SysReadlinkat>()),
    Emulate(CALL(getcwd), Bind<SysGetcwd>()),
    Emulate(CALL(chdir), Bind<SysChdir>()),
    Emulate(CALL(fchdir), Bind<SysFchdir>()),
    Emulate(CALL(umask), Bind<SysUmask>()),
    Emulate(CALL(getdents), Bind<SysGetdents>()),
    Emulate(CALL(getdents64), Bind<SysGetdents64>()),
    Emulate(CALL(mkdir), Bind<SysMkdir>()),
    Emulate(CALL(mkdirat), Bind<SysMkdirat>()),
    Emulate(CALL(mknod), Bind<SysMknod>(), "Devices: EPERM."),
    Emulate(CALL(mknodat), Bind<SysMknodat>(), "Devices: EPERM."),
    Emulate(CALL(symlink), Bind<SysSymlink>()),
    Emulate(CALL(symlinkat), Bind<SysSymlinkat>()),
    Emulate(CALL(link), Bind<SysLink>()),
    Emulate(CALL(linkat), Bind<SysLinkat>()),
    Emulate(CALL(unlink), Bind<SysUnlink>()),
    Emulate(CALL(unlinkat), Bind<SysUnlinkat>()),
    Emulate(CALL(rmdir), Bind<SysRmdir>()),
    Emulate(CALL(rename), Bind<SysRename>()),
    Emulate(CALL(renameat), Bind<SysRenameat>()),
    Emulate(CALL(renameat2), Bind<SysRenameat2>(), "RENAME_WHITEOUT: EINVAL."),
    Emulate(CALL(chmod), Bind<SysChmod>(), kNoSetIdOnHost),
    Emulate(CALL(fchmod), Bind<SysFchmod>(), kNoSetIdOnHost),
    Emulate(CALL(fchmodat), Bind<SysFchmodat>(), kNoSetIdOnHost),
    Emulate({452, "fchmodat2"}, Bind<SysFchmodat2>(), kNoSetIdOnHost),
    Emulate(CALL(chown), Bind<SysChown>()),
    Emulate(CALL(lchown), Bind<SysLchown>()),
    Emulate(CALL(fchown), Bind<SysFchown>()),
    Emulate(CALL(fchownat), Bind<SysFchownat>()),
    Emulate(CALL(utime), Bind<SysUtime>()),
    Emulate(CALL(utimes), Bind<SysUtimes>()),
    Emulate(CALL(futimesat), Bind<SysFutimesat>()),
    Emulate(CALL(utimensat), Bind<SysUtimensat>()),
    Emulate(CALL(truncate), Bind<SysTruncate>()),
    Emulate(CALL(getxattr), Bind<SysGetxattr<Followed>>(), kUserXattrs),
    Emulate(CALL(lgetxattr), Bind<SysGetxattr<NotFollowed>>(), kUserXattrs),
    Emulate(CALL(fgetxattr), Bind<SysGetxattr<GuestFd>>(), kUserXattrs),
    Emulate(CALL(listxattr), Bind<SysListxattr<Followed>>(), kUserXattrs),
    Emulate(CALL(llistxattr), Bind<SysListxattr<NotFollowed>>(), kUserXattrs),
    Emulate(CALL(flistxattr), Bind<SysListxattr<GuestFd>>(), kUserXattrs),
    Emulate(CALL(setxattr), Bind<SysSetxattr<Followed>>(), kUserXattrs),
    Emulate(CALL(lsetxattr), Bind<SysSetxattr<NotFollowed>>(), kUserXattrs),
    Emulate(CALL(fsetxattr), Bind<SysSetxattr<GuestFd>>(), kUserXattrs),
    Emulate(CALL(removexattr), Bind<SysRemovexattr<Followed>>(), kUserXattrs),
    Emulate(CALL(lremovexattr), Bind<SysRemovexattr<NotFollowed>>(), kUserXattrs),
    Emulate(CALL(fremovexattr), Bind<SysRemovexattr<GuestFd>>(), kUserXattrs),
    Emulate(CALL(inotify_init), Bind<SysInotifyInit>(), "A read returns one event."),
    Emulate(CALL(inotify_init1), Bind<SysInotifyInit1>(), "A read returns one event."),
    Emulate(CALL(inotify_add_watch), Bind<SysInotifyAddWatch>(),
            "No IN_OPEN, IN_ACCESS or IN_CLOSE for directories of a layer."),
    Emulate(CALL(inotify_rm_watch), Bind<SysInotifyRmWatch>()),
    Emulate(
        CALL(chroot), Bind<SysChroot>(),
        "The links in /proc, and its lists of mounts, still give paths from the sandbox's root."),
    Refuse(CALL(name_to_handle_at), EOPNOTSUPP, kHandles),
    Refuse(CALL(open_by_handle_at), EPERM, kHandles),
    Refuse(CALL(fanotify_init), ENOSYS, "Would watch whole host file systems."),
    Refuse(CALL(fanotify_mark), ENOSYS, "Would watch whole host file systems."),
    Refuse(CALL(mount), EPERM, kMounts),
    Refuse(CALL(umount2), EPERM, kMounts),
    Refuse(CALL(pivot_root), EPERM, kMounts),
    Refuse(CALL(open_tree), EPERM, kMounts),
    Refuse(CALL(move_mount), EPERM, kMounts),
    Refuse(CALL(fsopen), EPERM, kMounts),
    Refuse(CALL(fsconfig), EPERM, kMounts),
    Refuse(CALL(fsmount), EPERM, kMounts),
    Refuse(CALL(fspick), EPERM, kMounts),
    Refuse(CALL(mount_setattr), EPERM, kMounts),

    // Memory.
    Direct(CALL(brk), "p"),
    Direct(CALL(mmap), "plxxfl"),
    Direct(CALL(munmap), "pl"),
    Direct(CALL(mprotect), "plx"),
    Direct(CALL(mremap), "pllxp"),
    Direct(CALL(msync), "plx"),
    Direct(CALL(mincore), "plp"),
    Direct(CALL(mlock), "pl"),
    Direct(CALL(mlock2), "plx"),
    Direct(CALL(munlock), "pl"),
    Direct(CALL(mlockall), "x"),
    Direct(CALL(munlockall), ""),
    Direct(CALL(membarrier), "ixi"),
    Direct(CALL(pkey_alloc), "xx"),
    Direct(CALL(pkey_free), "i"),
    Direct(CALL(pkey_mprotect), "plxi"),
    DirectIf(CALL(madvise), "pli", forms::kMadvise, EINVAL),
    Refuse(CALL(mbind), ENOSYS, kNoNuma),
    Refuse(CALL(set_mempolicy), ENOSYS, kNoNuma),
    Refuse(CALL(get_mempolicy), ENOSYS, kNoNuma),
    Refuse(CALL(migrate_pages), ENOSYS, kNoNuma),
    Refuse(CALL(move_pages), ENOSYS, kNoNuma),
    Refuse(CALL(set_mempolicy_home_node), ENOSYS, kNoNuma),
    Refuse(CALL(userfaultfd), EPERM,
           "Would let the guest stall the host kernel at a place of its choosing."),
    Refuse(CALL(remap_file_pages), ENOSYS, kLittleUsed),
    Refuse(CALL(memfd_secret), ENOSYS, kLittleUsed),
    Refuse(CALL(process_madvise), ENOSYS, kLittleUsed),
    Refuse(CALL(process_mrelease), ENOSYS, kLittleUsed),

    // Processes and threads.
    DirectOr(CALL(clone), forms::kClone, Bind<SysClone>(),
             "CLONE_UNTRACED is ignored. Namespaces: EPERM."),
    Refuse(CALL(clone3), ENOSYS, "Hides its flags behind a pointer. libc falls back to clone."),
    EmulateOrPass(CALL(execve), Bind<SysExecve>(), kExec),
    EmulateStopped(CALL(execveat), Bind<SysExecveat>(), kExec),
    Emulate({platform::loader::kNextFileCall, "picket_load"}, Bind<SysLoaderNextFile>(),
            "Picket's own: hands the loader its program. Otherwise ENOSYS."),
    EmulateOrPass(CALL(unshare), Bind<SysUnshare>(), "Namespaces: EPERM."),
    Refuse(CALL(setns), EPERM, "The guest stays in its empty namespaces."),
    Direct(CALL(fork), ""),
    Direct(CALL(vfork), ""),
    Direct(CALL(exit), "i"),
    Direct(CALL(exit_group), "i"),
    Direct(CALL(wait4), "ipxp"),
    Direct(CALL(waitid), "iipxp"),
    Direct(CALL(getpid), ""),
    Direct(CALL(getppid), ""),
    Direct(CALL(gettid), ""),
    Direct(CALL(getpgid), "i"),
    Direct(CALL(getpgrp), ""),
    Direct(CALL(setpgid), "ii"),
    Direct(CALL(getsid), "i"),
    Direct(CALL(setsid), ""),
    Direct(CALL(set_tid_address), "p"),
    Direct(CALL(set_robust_list), "pl"),
    Direct(CALL(get_robust_list), "ipp"),
    Direct(CALL(rseq), "pixx"),
    Direct(CALL(pidfd_open), "ix"),
    Direct(CALL(getrlimit), "ip"),
    Direct(CALL(setrlimit), "ip", kNoMoreThanHost),
    DirectOr(CALL(prlimit64), forms::kOfCaller, Bind<SysPrlimit>(), kNoMoreThanHost),
    Direct(CALL(getrusage), "ip"),
    Direct(CALL(times), "p"),
    Direct(CALL(getpriority), "ii"),
    DirectOr(CALL(setpriority), forms::kPriorityOfCaller, Bind<SysSetpriority>(),
             "For a group or a user, all guest tasks are one user's."),
    Direct(CALL(ioprio_get), "ii"),
    Direct(CALL(ioprio_set), "iii"),
    Direct(CALL(sched_yield), ""),
    EmulateOrPass(CALL(sched_getaffinity), Bind<SysSchedGetaffinity>(),
                  "Under a CPU quota, only as many CPUs as that could keep busy."),
    EmulateOrPass(CALL(sched_setaffinity), Bind<SysSchedSetaffinity>()),
    Direct(CALL(sched_getparam), "ip"),
    DirectOr(CALL(sched_setparam), forms::kOfCaller, Bind<SysSchedSet>()),
    Direct(CALL(sched_getscheduler), "i"),
    DirectOr(CALL(sched_setscheduler), forms::kOfCaller, Bind<SysSchedSet>()),
    Direct(CALL(sched_getattr), "ipix"),
    DirectOr(CALL(sched_setattr), forms::kOfCaller, Bind<SysSchedSet>()),
    Direct(CALL(sched_get_priority_max), "i"),
    Direct(CALL(sched_get_priority_min), "i"),
    Direct(CALL(sched_rr_get_interval), "ip"),
    Direct(CALL(getcpu), "pp"),
    DirectIf(CALL(futex), "pxippx", forms::kFutex, ENOSYS),
    Refuse(CALL(futex_waitv), ENOSYS, kLittleUsed),
    DirectIf(CALL(arch_prctl), "xp", forms::kArchPrctl, EINVAL),
    DirectIf(CALL(personality), "x", forms::kPersonality, EINVAL),
    DirectOr(CALL(prctl), forms::kPrctl, Bind<SysPrctl>(),
             "Dumpability, capabilities and no-new-privileges are emulated. Others: EINVAL."),
    EmulateStopped(CALL(ptrace), Bind<SysPtrace>(),
                   "Within the sandbox. No PTRACE_SYSEMU, PTRACE_PEEKSIGINFO or PTRACE_ARCH_PRCTL: "
                   "EIO. A wait gives no resource usage for a tracee's stop."),
    Emulate(CALL(process_vm_readv), Bind<SysProcessVm<false>>()),
    Emulate(CALL(process_vm_writev), Bind<SysProcessVm<true>>()),
    Emulate(CALL(pidfd_getfd), Bind<SysPidfdGetfd>()),
    Emulate(CALL(kcmp), Bind<SysKcmp>(), "KCMP_EPOLL_TFD: EOPNOTSUPP. KCMP_FS gives no order."),
    Refuse(CALL(seccomp), ENOSYS, "A guest's filter would break the loader, or outrank Picket's."),
    Refuse(CALL(landlock_create_ruleset), ENOSYS, kNoLandlock),
    Refuse(CALL(landlock_add_rule), ENOSYS, kNoLandlock),
    Refuse(CALL(landlock_restrict_self), ENOSYS, kNoLandlock),
    Refuse(CALL(modify_ldt), ENOSYS, kForeign),
    Refuse(CALL(set_thread_area), ENOSYS, kForeign),
    Refuse(CALL(get_thread_area), ENOSYS, kForeign),

    // Signals and time.
    Direct(CALL(rt_sigaction), "ippl"),
    Direct(CALL(rt_sigprocmask), "ippl"),
    Direct(CALL(rt_sigreturn), ""),
    Direct(CALL(rt_sigpending), "pl"),
    Direct(CALL(rt_sigsuspend), "pl"),
    Direct(CALL(rt_sigtimedwait), "pppl", kRestartsTimeout),
    Direct(CALL(kill), "ii", "Any guest process may signal any other, whatever their users."),
    Direct(CALL(tkill), "ii"),
    Direct(CALL(tgkill), "iii"),
    Direct(CALL(rt_sigqueueinfo), "iip"),
    Direct(CALL(rt_tgsigqueueinfo), "iiip"),
    EmulateOrPass(CALL(pidfd_send_signal), Bind<SysPidfdSendSignal>()),
    Direct(CALL(sigaltstack), "pp"),
    Direct(CALL(pause), ""),
    Direct(CALL(restart_syscall), ""),
    Direct(CALL(alarm), "i"),
    Direct(CALL(getitimer), "ip"),
    Direct(CALL(setitimer), "ipp"),
    Direct(CALL(timer_create), "ipp"),
    Direct(CALL(timer_settime), "ixpp"),
    Direct(CALL(timer_gettime), "ip"),
    Direct(CALL(timer_getoverrun), "i"),
    Direct(CALL(timer_delete), "i"),
    Direct(CALL(nanosleep), "pp"),
    Direct(CALL(clock_nanosleep), "ixpp"),
    Direct(CALL(clock_gettime), "ip"),
    Direct(CALL(clock_getres), "ip"),
    Direct(CALL(gettimeofday), "pp"),
    Direct(CALL(time), "p"),
    Refuse(CALL(settimeofday), EPERM, kHostWide),
    Refuse(CALL(clock_settime), EPERM, kHostWide),
    Refuse(CALL(adjtimex), EPERM, kHostWide),
    Refuse(CALL(clock_adjtime), EPERM, kHostWide),

    // Users, groups and capabilities.
    Emulate(CALL(getuid), Bind<SysGetId<IdKind::kUser>>()),
    Emulate(CALL(geteuid), Bind<SysGetEffectiveId<IdKind::kUser>>()),
    Emulate(CALL(getresuid), Bind<SysGetResId<IdKind::kUser>>()),
    Emulate(CALL(setuid), Bind<SysSetId<IdKind::kUser>>()),
    Emulate(CALL(setreuid), Bind<SysSetReId<IdKind::kUser>>()),
    Emulate(CALL(setresuid), Bind<SysSetResId<IdKind::kUser>>()),
    Emulate(CALL(setfsuid), Bind<SysSetFsId<IdKind::kUser>>()),
    Emulate(CALL(getgid), Bind<SysGetId<IdKind::kGroup>>()),
    Emulate(CALL(getegid), Bind<SysGetEffectiveId<IdKind::kGroup>>()),
    Emulate(CALL(getresgid), Bind<SysGetResId<IdKind::kGroup>>()),
    Emulate(CALL(setgid), Bind<SysSetId<IdKind::kGroup>>()),
    Emulate(CALL(setregid), Bind<SysSetReId<IdKind::kGroup>>()),
    Emulate(CALL(setresgid), Bind<SysSetResId<IdKind::kGroup>>()),
    Emulate(CALL(setfsgid), Bind<SysSetFsId<IdKind::kGroup>>()),
    Emulate(CALL(getgroups), Bind<SysGetgroups>()),
    Emulate(CALL(setgroups), Bind<SysSetgroups>()),
    Emulate(CALL(capget), Bind<SysCapget>()),
    Emulate(CALL(capset), Bind<SysCapset>()),

    // Sockets. All that the guest can hold are Unix sockets that were made in the sandbox.
    Emulate(
        CALL(socket), Bind<SysSocket>(),
        "TCP, UDP, Unix, and netlink for routes and socket lists. No multicast, and no raw or ICMP "
        "sockets but a container's for ping. Each is a Unix socket to read, write and poll: see "
        "[the differences](sockets.md)."),
    DirectIf(CALL(socketpair), "ixip", forms::kSocketpair, EAFNOSUPPORT),
    Emulate(CALL(bind), Bind<SysBind>(), "No TIME_WAIT, and an accepted connection holds no port."),
    Emulate(CALL(listen), Bind<SysListen>(), "TCP queues 4096 connections, whatever the backlog."),
    Emulate(CALL(accept), Bind<SysAccept>()),
    Emulate(CALL(accept4), Bind<SysAccept4>()),
    Emulate(CALL(connect), Bind<SysConnect>(),
            "Refused by policy: EACCES. With no network allowed: ENETUNREACH. Without blocking, to "
            "a full queue: EAGAIN."),
    Emulate(CALL(shutdown), Bind<SysShutdown>(), "After SHUT_RD, a TCP peer's writes fail."),
    Emulate(CALL(getsockname), Bind<SysGetsockname>()),
    Emulate(CALL(getpeername), Bind<SysGetpeername>()),
    EmulateOrPass(CALL(getsockopt), Bind<SysGetsockopt>(),
                  "On a pair, SO_PEERCRED names the user that the sandbox started as. TCP_INFO "
                  "has no statistics."),
    Emulate(
        CALL(setsockopt), Bind<SysSetsockopt>(),
        "Options that tune the wire are kept, to no effect. A zero SO_LINGER does not reset. No "
        "filters."),
    DirectOr(CALL(sendto), forms::kNoAddress, Bind<SysSendto>(), kSentForCaller),
    DirectOr(CALL(recvfrom), forms::kRecvfrom, Bind<SysRecvfrom>()),
    EmulateOrPass(CALL(sendmsg), Bind<SysSendmsg>(), kSentForCaller),
    EmulateOrPass(CALL(recvmsg), Bind<SysRecvmsg>(), "The error queue is always empty."),
    EmulateOrPass(CALL(sendmmsg), Bind<SysSendmmsg>(), kSentForCaller),
    EmulateOrPass(CALL(recvmmsg), Bind<SysRecvmmsg>(), "For UDP, always as with MSG_WAITFORONE."),

    // System V and POSIX IPC.
    EmulateOrPass(CALL(shmget), Bind<SysShmget>(),
                  "At most 4,096 segments and half of the machine's memory. No huge pages."),
    EmulateOrPass(CALL(shmat), Bind<SysShmat>(),
                  "A bad id or a lack of permission is reported before a bad address."),
    EmulateOrPass(CALL(shmctl), Bind<SysShmctl>()),
    Direct(CALL(shmdt), "p"),
    EmulateStopped(CALL(semget), Bind<SysSemget>()),
    EmulateStopped(CALL(semop), Bind<SysSemop>(),
                   "SEM_UNDO is by process, whatever CLONE_SYSVSEM says."),
    EmulateStopped(CALL(semtimedop), Bind<SysSemtimedop>()),
    EmulateStopped(CALL(semctl), Bind<SysSemctl>()),
    EmulateStopped(CALL(msgget), Bind<SysMsgget>()),
    EmulateStopped(CALL(msgsnd), Bind<SysMsgsnd>()),
    EmulateStopped(CALL(msgrcv), Bind<SysMsgrcv>()),
    EmulateStopped(CALL(msgctl), Bind<SysMsgctl>()),
    Emulate(CALL(mq_open), Bind<SysMqOpen>(),
            "read gives no status line, and /dev/mqueue lists nothing."),
    Emulate(CALL(mq_unlink), Bind<SysMqUnlink>()),
    EmulateStopped(CALL(mq_timedsend), Bind<SysMqTimedsend>()),
    EmulateStopped(CALL(mq_timedreceive), Bind<SysMqTimedreceive>()),
    Emulate(CALL(mq_notify), Bind<SysMqNotify>(),
            "A request ends when its process has closed all its descriptors of the queue."),
    Emulate(CALL(mq_getsetattr), Bind<SysMqGetsetattr>()),

    // The system.
    Emulate(CALL(uname), Bind<SysUname>(),
            "The sandbox's host name; the host's kernel version, with a suffix of ours."),
    Emulate(CALL(sysinfo), Bind<SysSysinfo>(),
            "The host's load and uptime; its memory, or the sandbox's limit; the sandbox's task "
            "count."),
    Direct(CALL(getrandom), "plx"),
    Refuse(CALL(sethostname), EPERM, "Nobody in the sandbox has CAP_SYS_ADMIN."),
    Refuse(CALL(setdomainname), EPERM, "Nobody in the sandbox has CAP_SYS_ADMIN."),
    Refuse(CALL(reboot), EPERM, kHostWide),
    Refuse(CALL(kexec_load), EPERM, kHostWide),
    Refuse(CALL(kexec_file_load), EPERM, kHostWide),
    Refuse(CALL(swapon), EPERM, kHostWide),
    Refuse(CALL(swapoff), EPERM, kHostWide),
    Refuse(CALL(acct), EPERM, kHostWide),
    Refuse(CALL(syslog), EPERM, kHostWide),
    Refuse(CALL(vhangup), EPERM, kHostWide),
    Refuse(CALL(iopl), EPERM, kHostWide),
    Refuse(CALL(ioperm), EPERM, kHostWide),
    Refuse(CALL(quotactl), EPERM, kHostWide),
    Refuse(CALL(quotactl_fd), EPERM, kHostWide),
    Refuse(CALL(lookup_dcookie), EPERM, kHostWide),
    Refuse(CALL(init_module), EPERM, kKernelCode),
    Refuse(CALL(finit_module), EPERM, kKernelCode),
    Refuse(CALL(delete_module), EPERM, kKernelCode),
    Refuse(CALL(bpf), EPERM, kKernelCode),
    Refuse(CALL(perf_event_open), EACCES, "Would observe the host."),
    Refuse(CALL(add_key), ENOSYS, kKeys),
    Refuse(CALL(request_key), ENOSYS, kKeys),
    Refuse(CALL(keyctl), ENOSYS, kKeys),
    Refuse(CALL(io_uring_setup), ENOSYS, kUring),
    Refuse(CALL(io_uring_enter), ENOSYS, kUring),
    Refuse(CALL(io_uring_register), ENOSYS, kUring),
    Refuse(CALL(io_setup), ENOSYS, kLittleUsed),
    Refuse(CALL(io_destroy), ENOSYS, kLittleUsed),
    Refuse(CALL(io_getevents), ENOSYS, kLittleUsed),
    Refuse(CALL(io_pgetevents), ENOSYS, kLittleUsed),
    Refuse(CALL(io_submit), ENOSYS, kLittleUsed),
    Refuse(CALL(io_cancel), ENOSYS, kLittleUsed),
    Refuse(CALL(uselib), ENOSYS, kObsolete),
    Emulate(CALL(ustat), Bind<SysUstat>()),
    Emulate(CALL(sysfs), Bind<SysSysfs>()),
    Refuse(CALL(_sysctl), ENOSYS, kObsolete),
    Refuse(CALL(create_module), ENOSYS, kObsolete),
    Refuse(CALL(get_kernel_syms), ENOSYS, kObsolete),
    Refuse(CALL(query_module), ENOSYS, kObsolete),
    Refuse(CALL(nfsservctl), ENOSYS, kObsolete),
    Refuse(CALL(getpmsg), ENOSYS, kObsolete),
    Refuse(CALL(putpmsg), ENOSYS, kObsolete),
    Refuse(CALL(afs_syscall), ENOSYS, kObsolete),
    Refuse(CALL(tuxcall), ENOSYS, kObsolete),
    Refuse(CALL(security), ENOSYS, kObsolete),
    Refuse(CALL(epoll_ctl_old), ENOSYS, kObsolete),
    Refuse(CALL(epoll_wait_old), ENOSYS, kObsolete),
    Refuse(CALL(vserver), ENOSYS, kObsolete),

    // Newer than the headers of Linux 6.1.
    Refuse({451, "cachestat"}, ENOSYS, kTooNew),
    Refuse({453, "map_shadow_stack"}, ENOSYS, kTooNew),
    Refuse({454, "futex_wake"}, ENOSYS, kTooNew),
    Refuse({455, "futex_wait"}, ENOSYS, kTooNew),
    Refuse({456, "futex_requeue"}, ENOSYS, kTooNew),
    Refuse({457, "statmount"}, ENOSYS, kTooNew),
    Refuse({458, "listmount"}, ENOSYS, kTooNew),
    Refuse({459, "lsm_get_self_attr"}, ENOSYS, kTooNew),
    Refuse({460, "lsm_set_self_attr"}, ENOSYS, kTooNew),
    Refuse({461, "lsm_list_modules"}, ENOSYS, kTooNew),
    Refuse({462, "mseal"}, ENOSYS, kTooNew),
    Refuse({463, "setxattrat"}, ENOSYS, kTooNew),
    Refuse({464, "getxattrat"}, ENOSYS, kTooNew),
    Refuse({465, "listxattrat"}, ENOSYS, kTooNew),
    Refuse({466, "removexattrat"}, ENOSYS, kTooNew),
    Refuse({467, "open_tree_attr"}, ENOSYS, kTooNew),
    Refuse({468, "file_getattr"}, ENOSYS, kTooNew),
    Refuse({469, "file_setattr"}, ENOSYS, kTooNew),
}));

static_assert(NumbersAreUnique(kSyscalls), "a call has two rows");

const SyscallRow* FindIn(std::span<const SyscallRow> table, int number) {
  const auto row = std::ranges::lower_bound(table, number, {}, &SyscallRow::number);
  return row != table.end() && row->number == number ? &*row : nullptr;
}

}  // namespace
}  // namespace rows

bool SyscallRow::IsDirect(const platform::Call& call) const {
  const auto matches = [&call](const Allowed& form) { return form.Matches(call); };
  return route == Route::kDirect && (direct_if.empty() || std::ranges::any_of(direct_if, matches));
}

bool SyscallRow::ReachesHost() const {
  return route == Route::kDirect || passes_on || lane_form != nullptr;
}

std::span<const SyscallRow> SyscallTable() { return rows::kSyscalls; }

std::vector<SyscallRow> SyscallTable(Rows which) {
  std::vector<SyscallRow> table;
  for (const SyscallRow& row : SyscallTable()) table.push_back(*FindRow(row.number, which));
  return table;
}

const SyscallRow* FindRow(int number, Rows which) {
  const SyscallRow* row = which == Rows::kLandlock ? rows::FindIn(LandlockRows(), number) : nullptr;
  if (row == nullptr && which != Rows::kStandard) row = rows::FindIn(StrictRows(), number);
  return row != nullptr ? row : rows::FindIn(SyscallTable(), number);
}

}  // namespace picket::sentry
