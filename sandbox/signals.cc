#include "sandbox/signals.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <ctime>

namespace picket::sandbox {
namespace {

sigset_t Only(int number) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, number);
  return set;
}

bool IsIgnored(int number) {
  struct sigaction action {};
  return sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

}  // namespace

Result<std::unique_ptr<Signals>> Signals::Capture() {
  sigset_t taken = Only(SIGCONT);
  sigaddset(&taken, SIGWINCH);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP}) {
    if (!IsIgnored(number)) sigaddset(&taken, number);
  }
  OwnedFd fd = TRY(Own(signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK)));
  std::unique_ptr<Signals> signals(new Signals(std::move(fd)));
  pthread_sigmask(SIG_BLOCK, &taken, &signals->previous_mask_);
  return signals;
}

Signals::~Signals() {
  if (timer_) timer_delete(*timer_);
  // What is still pending was meant for a guest that has gone.
  while (Next()) {
  }
  pthread_sigmask(SIG_SETMASK, &previous_mask_, nullptr);
}

std::optional<Signals::Signal> Signals::Next() const {
  signalfd_siginfo info{};
  if (read(fd_.get(), &info, sizeof(info)) != sizeof(info)) return std::nullopt;
  return Signal{static_cast<int>(info.ssi_signo), info.ssi_code == SI_KERNEL};
}

void Signals::StopSelf() const {
  // Unlike SIGSTOP, the kernel drops SIGTSTP for a process group that has no shell.
  const sigset_t stop = Only(SIGTSTP);
  sigset_t mask;
  raise(SIGTSTP);
  pthread_sigmask(SIG_UNBLOCK, &stop, &mask);
  pthread_sigmask(SIG_SETMASK, &mask, nullptr);

  // Our return already says that we were continued.
  const sigset_t resume = Only(SIGCONT);
  const timespec no_wait{};
  sigtimedwait(&resume, nullptr, &no_wait);
}

Result<> Signals::ContinueAfter(std::chrono::nanoseconds delay) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGCONT;
  timer_t timer{};
  TRY(Succeeded(timer_create(CLOCK_MONOTONIC, &event, &timer)));
  timer_ = timer;
  // It repeats, in case the first comes just before we stop.
  const auto seconds = std::chrono::floor<std::chrono::seconds>(delay);
  const itimerspec when{.it_interval = {.tv_sec = 1},
                        .it_value = {seconds.count(), (delay - seconds).count()}};
  return Succeeded(timer_settime(timer, 0, &when, nullptr));
}

}  // namespace picket::sandbox
