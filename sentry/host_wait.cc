#include "sentry/host_wait.h"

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

  Result<> Start(platform::Platform& platform, Tid tid, absl::AnyInvocable<Outcome()> call) {
    thread_ = TRY(StartThread([this, &platform, tid, call = std::move(call)]() mutable {
      sigset_t signals;
      sigemptyset(&signals);
      sigaddset(&signals, kCancelSignal);
      pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
      outcome_ = call();
      done_.Notify();
      if (!cancelled_) platform.Wake(tid);
    }));
    return Ok{};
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
  if (!wait->Start(task.kernel().platform(), task.tid(), std::move(call)).ok()) return when_full;
  return platform::Park{std::move(wait)};
}

}  // namespace picket::sentry
