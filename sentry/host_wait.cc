#include "sentry/host_wait.h"

#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "absl/synchronization/notification.h"
#include "base/thread.h"
#include "sentry/kernel.h"

namespace picket::sentry {
namespace {

constexpr int kCancelSignal = SIGUSR1;

std::atomic<int> waits_in_progress = 0;

bool IsInterruption(const Outcome& outcome) {
  const auto* done = std::get_if<platform::Return>(&outcome);
  return done != nullptr && done->value == -EINTR;
}

class HostWait final : public platform::Ticket {
 public:
  HostWait() { ++waits_in_progress; }
  ~HostWait() override {
    Stop();
    --waits_in_progress;
  }

  // EEXIST if the thread got the number of a task that has been reaped but is still listed, whose
  // memory would then be ours.
  Result<> Start(Kernel& kernel, Tid tid, absl::AnyInvocable<Outcome()> call) {
    thread_ = TRY(StartThread([this, &kernel, tid, call = std::move(call)]() mutable {
      if (kernel.Find(Tid{gettid()}) != nullptr) clash_ = gettid();  // Our starter has the lock.
      started_.Notify();
      if (clash_ != 0) return done_.Notify();
      sigset_t signals;
      sigemptyset(&signals);
      sigaddset(&signals, kCancelSignal);
      pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
      outcome_ = call();
      done_.Notify();
      if (!cancelled_) kernel.platform().Wake(tid);
    }));
    started_.WaitForNotification();
    if (clash_ == 0) return Ok{};
    Stop();
    while (tgkill(getpid(), clash_, 0) == 0) sched_yield();
    return Errno{EEXIST};
  }

  bool ready() const override { return done_.HasBeenNotified(); }

  std::optional<Outcome> Redeem() override {
    Stop();
    if (IsInterruption(outcome_)) return std::nullopt;
    return std::move(outcome_);
  }

 private:
  void Stop() {
    if (!thread_) return;
    cancelled_ = true;
    // Again and again, since a signal that comes just before the call does not interrupt it.
    while (!done_.HasBeenNotified()) {
      pthread_kill(*thread_, kCancelSignal);
      done_.WaitForNotificationWithTimeout(absl::Microseconds(200));
    }
    pthread_join(*std::exchange(thread_, std::nullopt), nullptr);
  }

  std::optional<pthread_t> thread_;
  std::atomic<bool> cancelled_ = false;
  absl::Notification started_;
  pid_t clash_ = 0;
  absl::Notification done_;
  Outcome outcome_;
};

}  // namespace

Outcome WaitOnHost(Task& task, Errno when_full, absl::AnyInvocable<Outcome()> call) {
  struct sigaction interrupt {};  // Without SA_RESTART.
  interrupt.sa_handler = [](int) {};
  TRY(Succeeded(sigaction(kCancelSignal, &interrupt, nullptr)));

  if (waits_in_progress >= kMaxHostWaits) return when_full;
  auto wait = std::make_shared<HostWait>();
  const Result<> started = wait->Start(task.kernel(), task.tid(), std::move(call));
  if (started.Is(EEXIST)) return platform::Park{.timeout_ms = 1};
  if (!started.ok()) return when_full;
  return platform::Park{std::move(wait)};
}

}  // namespace picket::sentry
