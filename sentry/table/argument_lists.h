// The forms in which calls that do many things may go straight to the kernel. Each test is of a
// register, which no other thread can change.
#pragma once

#include <asm/prctl.h>
#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <ctime>

#include "sentry/table/table.h"

namespace picket::sentry {

// Namespaces, and a task that the sentry would not trace.
inline constexpr uint64_t kForbiddenCloneFlags = CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS |
                                                 CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID |
                                                 CLONE_NEWNET | CLONE_UNTRACED;

namespace direct_forms {

using platform::HasNone;
using platform::IntIs;
using platform::IsNot;

template <size_t kFirst, size_t kSecond>
constexpr auto Both(const std::array<Allowed, kFirst>& first,
                    const std::array<Allowed, kSecond>& second) {
  std::array<Allowed, kFirst + kSecond> all{};
  std::ranges::copy(second, std::ranges::copy(first, all.begin()).out);
  return all;
}

// clang-format off
#define PICKET_IS(index, constant) Allowed{#constant, IntIs(index, constant)}
#define PICKET_FUTEX(operation) \
  Allowed{#operation, {1, static_cast<uint32_t>(FUTEX_CMD_MASK), operation}}

inline constexpr std::array kClone = {
    Allowed{"no new namespace or CLONE_UNTRACED", HasNone(0, kForbiddenCloneFlags)}};

inline constexpr std::array kCloseRange = {
    Allowed{"no CLOSE_RANGE_UNSHARE", HasNone(2, CLOSE_RANGE_UNSHARE)}};

inline constexpr std::array kOfCaller = {Allowed{"a pid of 0", IntIs(0, 0)}};
inline constexpr std::array kPriorityOfCaller = {Allowed{"a `who` of 0", IntIs(1, 0)}};

inline constexpr std::array kLseek = {
    Allowed{"an offset other than 0", IsNot(1, 0)},
    Allowed{"not SEEK_SET", IsNot(2, SEEK_SET)}};

// O_EXCL here is O_NOTIFICATION_PIPE.
inline constexpr std::array kPipe = {Allowed{"no O_NOTIFICATION_PIPE", HasNone(1, O_EXCL)}};

inline constexpr std::array kMemfd = {Allowed{"no MFD_HUGETLB", HasNone(1, MFD_HUGETLB)}};

inline constexpr std::array kSocketpair = {PICKET_IS(0, AF_UNIX)};

inline constexpr std::array kNoAddress = {Allowed{"no address", HasNone(4, ~uint64_t{0})}};

inline constexpr std::array kRecvfrom = {
    Allowed{"no address and no MSG_ERRQUEUE", HasNone(4, ~uint64_t{0}), HasNone(3, MSG_ERRQUEUE)}};

// Newer than the headers of Linux 6.1.
#ifndef F_DUPFD_QUERY
#define F_DUPFD_QUERY 1027
#endif
#ifndef F_CREATED_QUERY
#define F_CREATED_QUERY 1028
#endif

inline constexpr std::array kLandlockFcntl = {
    PICKET_IS(1, F_GETFD), PICKET_IS(1, F_SETFD), PICKET_IS(1, F_GETFL), PICKET_IS(1, F_SETFL),
    PICKET_IS(1, F_GETOWN), PICKET_IS(1, F_GETOWN_EX),
    PICKET_IS(1, F_GETSIG), PICKET_IS(1, F_SETSIG), PICKET_IS(1, F_GETPIPE_SZ),
    PICKET_IS(1, F_SETPIPE_SZ), PICKET_IS(1, F_GET_SEALS), PICKET_IS(1, F_ADD_SEALS),
    PICKET_IS(1, F_DUPFD_QUERY), PICKET_IS(1, F_CREATED_QUERY)};
inline constexpr std::array kStrictFcntl =
    Both(kLandlockFcntl, std::array{PICKET_IS(1, F_SETOWN), PICKET_IS(1, F_SETOWN_EX)});
inline constexpr std::array kFcntl =
    Both(std::array{PICKET_IS(1, F_DUPFD), PICKET_IS(1, F_DUPFD_CLOEXEC)}, kStrictFcntl);

// <sys/ioctl.h> defines these with a structure that only the kernel's headers have.
#undef TCGETS2
#undef TCSETS2
#undef TCSETSW2
#undef TCSETSF2
enum : uint32_t {  // NOLINTBEGIN(readability-identifier-naming)
  TCGETS2 = 0x802c542a, TCSETS2 = 0x402c542b, TCSETSW2 = 0x402c542c, TCSETSF2 = 0x402c542d
};  // NOLINTEND(readability-identifier-naming)

// Every terminal that the guest can hold is one that was made for the sandbox.
inline constexpr std::array kIoctl = {
    PICKET_IS(1, FIONREAD), PICKET_IS(1, FIONBIO), PICKET_IS(1, FIOCLEX), PICKET_IS(1, FIONCLEX),
    PICKET_IS(1, FIOASYNC), PICKET_IS(1, TCGETS), PICKET_IS(1, TCSETS), PICKET_IS(1, TCSETSW),
    PICKET_IS(1, TCSETSF), PICKET_IS(1, TCGETS2), PICKET_IS(1, TCSETS2), PICKET_IS(1, TCSETSW2),
    PICKET_IS(1, TCSETSF2), PICKET_IS(1, TCSBRK), PICKET_IS(1, TCSBRKP), PICKET_IS(1, TCXONC),
    PICKET_IS(1, TCFLSH), PICKET_IS(1, TIOCSCTTY), PICKET_IS(1, TIOCNOTTY),
    PICKET_IS(1, TIOCGPGRP), PICKET_IS(1, TIOCSPGRP), PICKET_IS(1, TIOCGSID),
    PICKET_IS(1, TIOCOUTQ), PICKET_IS(1, TIOCGWINSZ), PICKET_IS(1, TIOCSWINSZ),
    PICKET_IS(1, TIOCGPTN), PICKET_IS(1, TIOCSPTLCK), PICKET_IS(1, TIOCGPTLCK),
    PICKET_IS(1, TIOCPKT), PICKET_IS(1, TIOCGPKT), PICKET_IS(1, TIOCEXCL), PICKET_IS(1, TIOCNXCL),
    PICKET_IS(1, TIOCGETD), PICKET_IS(1, TIOCSIG), PICKET_IS(1, TCGETA), PICKET_IS(1, TCSETA),
    PICKET_IS(1, TCSETAW), PICKET_IS(1, TCSETAF)};

inline constexpr std::array kPrctl = {
    PICKET_IS(0, PR_SET_NAME), PICKET_IS(0, PR_GET_NAME), PICKET_IS(0, PR_SET_PDEATHSIG),
    PICKET_IS(0, PR_GET_PDEATHSIG), PICKET_IS(0, PR_SET_CHILD_SUBREAPER),
    PICKET_IS(0, PR_GET_CHILD_SUBREAPER), PICKET_IS(0, PR_SET_TIMERSLACK),
    PICKET_IS(0, PR_GET_TIMERSLACK), PICKET_IS(0, PR_SET_THP_DISABLE),
    PICKET_IS(0, PR_GET_THP_DISABLE), PICKET_IS(0, PR_GET_TID_ADDRESS), PICKET_IS(0, PR_SET_VMA)};

inline constexpr std::array kArchPrctl = {
    PICKET_IS(0, ARCH_SET_FS), PICKET_IS(0, ARCH_GET_FS), PICKET_IS(0, ARCH_SET_GS),
    PICKET_IS(0, ARCH_GET_GS), PICKET_IS(0, ARCH_GET_XCOMP_SUPP), PICKET_IS(0, ARCH_GET_XCOMP_PERM),
    PICKET_IS(0, ARCH_REQ_XCOMP_PERM)};

inline constexpr std::array kMadvise = {
    PICKET_IS(2, MADV_NORMAL), PICKET_IS(2, MADV_RANDOM), PICKET_IS(2, MADV_SEQUENTIAL),
    PICKET_IS(2, MADV_WILLNEED), PICKET_IS(2, MADV_DONTNEED), PICKET_IS(2, MADV_FREE),
    PICKET_IS(2, MADV_REMOVE), PICKET_IS(2, MADV_DONTFORK), PICKET_IS(2, MADV_DOFORK),
    PICKET_IS(2, MADV_HUGEPAGE), PICKET_IS(2, MADV_NOHUGEPAGE), PICKET_IS(2, MADV_DONTDUMP),
    PICKET_IS(2, MADV_DODUMP), PICKET_IS(2, MADV_WIPEONFORK), PICKET_IS(2, MADV_KEEPONFORK),
    PICKET_IS(2, MADV_POPULATE_READ), PICKET_IS(2, MADV_POPULATE_WRITE)};

inline constexpr std::array kStrictFutex = {
    PICKET_FUTEX(FUTEX_WAIT), PICKET_FUTEX(FUTEX_WAKE), PICKET_FUTEX(FUTEX_WAIT_BITSET),
    PICKET_FUTEX(FUTEX_WAKE_BITSET), PICKET_FUTEX(FUTEX_REQUEUE), PICKET_FUTEX(FUTEX_CMP_REQUEUE),
    PICKET_FUTEX(FUTEX_WAKE_OP)};
inline constexpr std::array kFutex = Both(kStrictFutex, std::array{
    PICKET_FUTEX(FUTEX_LOCK_PI), PICKET_FUTEX(FUTEX_LOCK_PI2), PICKET_FUTEX(FUTEX_TRYLOCK_PI),
    PICKET_FUTEX(FUTEX_UNLOCK_PI)});

inline constexpr std::array kPersonality = {
    Allowed{"a query", IntIs(0, 0xffffffff)}, PICKET_IS(0, PER_LINUX),
    PICKET_IS(0, ADDR_NO_RANDOMIZE)};

// The rest are for narrowed_rows.cc alone.

// By the place of the call's flags.
template <unsigned kIndex>
inline constexpr Allowed kNotUrgent{"no MSG_OOB", HasNone(kIndex, MSG_OOB)};

inline constexpr std::array kStrictSendto = {
    Allowed{"no address", HasNone(4, ~uint64_t{0}), HasNone(3, MSG_OOB)}};
inline constexpr std::array kStrictRecvfrom = {
    Allowed{"no address and no MSG_ERRQUEUE", HasNone(4, ~uint64_t{0}),
            HasNone(3, MSG_ERRQUEUE | MSG_OOB)}};

inline constexpr std::array kStrictEpollCtl = {
    PICKET_IS(1, EPOLL_CTL_MOD), PICKET_IS(1, EPOLL_CTL_DEL)};

// A negative clock is a task's CPU time, and this bit says that the task is a thread.
inline constexpr uint64_t kThreadClock = 0x80000004;
inline constexpr std::array kStrictClocks = {
    PICKET_IS(0, CLOCK_REALTIME), PICKET_IS(0, CLOCK_MONOTONIC), PICKET_IS(0, CLOCK_BOOTTIME),
    PICKET_IS(0, CLOCK_TAI), PICKET_IS(0, CLOCK_THREAD_CPUTIME_ID),
    Allowed{"any thread's CPU clock", {0, kThreadClock, kThreadClock}}};

inline constexpr std::array kStrictItimer = {PICKET_IS(0, ITIMER_REAL)};

inline constexpr std::array kClockOfNoTask = {
    Allowed{"a clock that names no task", HasNone(0, 0x80000000)}};

#undef PICKET_IS
#undef PICKET_FUTEX
// clang-format on

}  // namespace direct_forms
}  // namespace picket::sentry
