#include "runsc-shim/shim/reaper.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "base/c_strings.h"
#include "base/status.h"
#include "base/strings.h"
#include "runsc-shim/shim/host.h"

namespace picket::shim {
namespace {

Result<pid_t> Launch(const Program& program) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  const absl::Cleanup destroy = [&] {
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  };

  // Copies lie above all the targets, so that no move overwrites the source of a later one.
  const OwnedFd null = TRY(OpenAt(AT_FDCWD, "/dev/null", O_RDWR));
  std::vector<OwnedFd> copies;
  const int count = static_cast<int>(program.descriptors.size());
  for (int target = 0; target < count; ++target) {
    const int source = program.descriptors[target] < 0 ? null.get() : program.descriptors[target];
    copies.push_back(TRY(Own(fcntl(source, F_DUPFD_CLOEXEC, count))));
    posix_spawn_file_actions_adddup2(&actions, copies.back().get(), target);
  }
  posix_spawn_file_actions_addchdir_np(&actions, program.directory.c_str());

  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, program.arguments[0].c_str(), &actions, &attributes,
                  CStrings(program.arguments).data(), CStrings(program.environment).data());
  if (error != 0) return Errno{error};
  return pid;
}

bool IsOurChild(pid_t pid) {
  siginfo_t ignored{};
  return waitid(P_PID, pid, &ignored, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

}  // namespace

bool Child::AwaitExit(absl::Duration patience) const { return AwaitReadable(exit_fd(), patience); }

void Child::End(const Exit& exit) {
  exit_ = exit;
  eventfd_write(bell_.get(), 1);
}

absl::StatusOr<Reaper*> Reaper::Start() {
  TRY_STATUS(Explain(Succeeded(prctl(PR_SET_CHILD_SUBREAPER, 1)), "cannot become a subreaper"));
  signal(SIGCHLD, SIG_DFL);
  sigset_t exits;
  sigemptyset(&exits);
  sigaddset(&exits, SIGCHLD);
  pthread_sigmask(SIG_BLOCK, &exits, nullptr);
  auto* reaper = new Reaper;
  const auto run = [reaper, exits] {
    while (true) {
      sigwaitinfo(&exits, nullptr);
      reaper->ReapAll();
    }
  };
  TRY_STATUS(Explain(Detach(run), "cannot start a thread"));
  return reaper;
}

absl::StatusOr<std::shared_ptr<Child>> Reaper::NewChild() {
  auto child = std::make_shared<Child>();
  child->bell_ = TRY_STATUS(Explain(Own(eventfd(0, EFD_CLOEXEC)), "cannot make an eventfd"));
  return child;
}

absl::StatusOr<std::shared_ptr<Child>> Reaper::Spawn(const Program& program) {
  std::shared_ptr<Child> child = TRY_STATUS(NewChild());
  const absl::MutexLock lock(&mu_);
  child->pid_ = TRY_STATUS(Explain(Launch(program), Cat("cannot run ", program.arguments[0])));
  living_[child->pid_] = child;
  return child;
}

absl::StatusOr<std::shared_ptr<Child>> Reaper::Adopt(
    absl::FunctionRef<absl::StatusOr<pid_t>()> make) {
  std::shared_ptr<Child> child = TRY_STATUS(NewChild());
  mu_.Lock();
  const auto adoption = adoptions_.emplace(adoptions_.end());
  mu_.Unlock();

  const absl::StatusOr<pid_t> made = make();

  const absl::MutexLock lock(&mu_);
  const std::map<pid_t, Exit> ended = std::move(*adoption);
  adoptions_.erase(adoption);
  const pid_t pid = child->pid_ = TRY_STATUS(made);
  if (IsOurChild(pid)) {
    living_[pid] = child;
  } else if (ended.contains(pid)) {
    child->End(ended.at(pid));
  } else {
    return absl::InternalError(Cat("process ", pid, " did not become the shim's child"));
  }
  return child;
}

Result<> Reaper::Signal(const Child& child, int signal) {
  const absl::MutexLock lock(&mu_);
  if (child.AwaitExit(absl::ZeroDuration())) return Errno{ESRCH};
  return Succeeded(kill(child.pid(), signal));
}

void Reaper::ReapAll() {
  const absl::MutexLock lock(&mu_);
  int status = 0;
  for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
    const Exit exit{WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status),
                    absl::Now()};
    if (const auto known = living_.extract(pid)) {
      known.mapped()->End(exit);
      continue;
    }
    for (auto& ended : adoptions_) ended[pid] = exit;
  }
}

}  // namespace picket::shim
