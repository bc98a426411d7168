#include "sentry/profile_guard.h"

#include <sys/syscall.h>

#include <algorithm>
#include <array>

#include "platform/loader/protocol.h"
#include "platform/penalty.h"

namespace picket::sentry {
namespace {

using Action = Profile::Action;

// All that platform/loader/ asks of the kernel before the program runs.
constexpr std::array kLoaderCalls = {
    SYS_close,          SYS_execve,  SYS_exit_group, SYS_fork,     SYS_fstat,
    SYS_getpid,         SYS_ioctl,   SYS_mmap,       SYS_mprotect, SYS_munmap,
    SYS_pause,          SYS_prctl,   SYS_prlimit64,  SYS_read,     SYS_rt_sigaction,
    SYS_rt_sigprocmask, SYS_setpgid, SYS_setsid,     SYS_wait4,    SYS_write};

}  // namespace

bool ProfileGuard::IsLoading(Tid tid) {
  const absl::MutexLock lock(&mu_);
  return loading_.contains(tid);
}

void ProfileGuard::SetLoading(Tid tid, bool loading) {
  const absl::MutexLock lock(&mu_);
  if (loading) {
    loading_.insert(tid);
  } else {
    loading_.erase(tid);
  }
}

platform::Outcome ProfileGuard::OnCall(Tid tid, const platform::Call& call) {
  if (call.number == platform::loader::kLoadedCall) {
    SetLoading(tid, false);
    return Errno{ENOSYS};
  }
  const Action& action = profile_.Judge(call);
  if (action.kind() == Action::ALLOW ||
      (std::ranges::count(kLoaderCalls, call.number) > 0 && IsLoading(tid))) {
    return next_.OnCall(tid, call);
  }
  switch (action.kind()) {
    case Action::FAIL:
      if (tell_) tell_(tid, call.number);
      return Errno{static_cast<int>(action.error())};
    case Action::TRAP:
      return platform::Continue{platform::Call{platform::kFirstTrapCall + call.number, call.args}};
    case Action::KILL_THREAD:
      return platform::Continue{platform::Call{platform::kKillThreadCall}};
    default:
      return platform::Continue{platform::Call{platform::kKillProcessCall}};
  }
}

void ProfileGuard::OnClone(Tid parent, Tid child, uint64_t flags) {
  SetLoading(child, IsLoading(parent));
  next_.OnClone(parent, child, flags);
}

void ProfileGuard::OnExec(Tid former, Tid leader) {
  SetLoading(leader, true);
  next_.OnExec(former, leader);
}

void ProfileGuard::OnExit(Tid tid, int wait_status) {
  SetLoading(tid, false);
  next_.OnExit(tid, wait_status);
}

}  // namespace picket::sentry
