#include "sandbox/sentry/keeper.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/event_loop.h"
#include "platform/landlock.h"

namespace picket::sandbox {
namespace {

// For the traced to end by themselves. A signal to all makes the kernel log each refusal.
constexpr absl::Duration kOwnEndPatience = absl::Milliseconds(100);

// From here on, a signal to all reaches only our descendants.
Result<> EnterKeeperDomain() {
  using platform::Landlock;
  Landlock rules = TRY(Landlock::Create(Landlock::Network::kHost));
  TRY(rules.Allow("/", Landlock::Access::kAll));
  TRY(rules.Enter());
  // So much hangs on it that it is tried, on the monitor.
  if (!Succeeded(kill(getppid(), 0)).Is(EPERM)) return Errno{EOPNOTSUPP};
  return Ok{};
}

int AwaitSignal(std::initializer_list<int> numbers, const timespec* patience) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : numbers) sigaddset(&signals, number);
  return sigtimedwait(&signals, nullptr, patience);
}

// Returns its wait status.
int AwaitSentry(pid_t sentry) {
  int status = 0;
  while (waitpid(sentry, &status, WNOHANG) == 0) {
    if (AwaitSignal({SIGCHLD, SIGTERM}, nullptr) == SIGTERM) kill(sentry, SIGKILL);
  }
  return status;
}

void EndOrphans() {
  const absl::Time impatient = MonotonicNow() + kOwnEndPatience;
  const timespec soon{.tv_nsec = 10'000'000};
  bool killed = false;
  for (pid_t reaped = 0; (reaped = waitpid(-1, nullptr, WNOHANG | __WALL)) >= 0;) {
    // Once is enough: the kernel lets no fork pass such a signal.
    if (!killed && MonotonicNow() >= impatient) killed = kill(-1, SIGKILL) == 0;
    if (reaped == 0) AwaitSignal({SIGCHLD}, &soon);
  }
}

[[noreturn]] void EndAs(int status) {
  if (WIFEXITED(status)) _exit(WEXITSTATUS(status));
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  signal(WTERMSIG(status), SIG_DFL);
  sigset_t others;
  sigfillset(&others);
  sigdelset(&others, WTERMSIG(status));
  sigprocmask(SIG_SETMASK, &others, nullptr);
  kill(getpid(), WTERMSIG(status));
  _exit(1);
}

}  // namespace

Result<> StartKeeper() {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  TRY(Succeeded(sigprocmask(SIG_SETMASK, &all, &before)));
  TRY(Succeeded(prctl(PR_SET_PDEATHSIG, SIGTERM)));
  TRY(Succeeded(prctl(PR_SET_CHILD_SUBREAPER, 1)));
  TRY(EnterKeeperDomain());
  const pid_t keeper = getpid();
  const pid_t sentry = TRY(Checked(fork()));
  if (sentry == 0) {
    TRY(Succeeded(prctl(PR_SET_PDEATHSIG, SIGKILL)));
    if (getppid() != keeper) return Errno{ESRCH};
    return Succeeded(sigprocmask(SIG_SETMASK, &before, nullptr));
  }
  close_range(0, ~0U, 0);
  prctl(PR_SET_NAME, "picket-keeper");
  const int status = AwaitSentry(sentry);
  EndOrphans();
  EndAs(status);
}

}  // namespace picket::sandbox
