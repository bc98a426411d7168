#include "sentry/ipc/wait_list.h"

#include <algorithm>
#include <atomic>

#include "absl/time/clock.h"
#include "platform/abi.h"
#include "sentry/call_timeout.h"
#include "sentry/kernel.h"

namespace picket::sentry {

class WaitList::Waiter final : public platform::Ticket {
 public:
  Waiter(Task& task, Attempt attempt, Terms terms)
      : kernel_(task.kernel()),
        tid_(task.tid()),
        attempt_(std::move(attempt)),
        terms_(std::move(terms)) {}

  bool ready() const override { return over_; }
  bool WaitsFor(int reason) const { return !over_ && terms_.reason && *terms_.reason == reason; }

  // Returns whether that finished it.
  bool Retry() {
    const Progress progress = over_ ? std::nullopt : attempt_();
    if (progress) Finish(*progress);
    return progress.has_value();
  }

  void Finish(Result<int64_t> result) {
    if (over_) return;
    result_ = result.ok() ? *result : platform::ErrorValue(result.error());
    over_ = true;
    kernel_.platform().Wake(tid_);
  }

  std::optional<Outcome> Redeem() override {
    const Kernel::Lock lock(kernel_);
    if (over_.exchange(true)) return platform::Return{result_};
    if (terms_.timeout) return terms_.timeout->Redeem();
    if (!terms_.deadline) return platform::Return{platform::kRestartUnhandled};
    if (absl::Now() >= *terms_.deadline) return Errno{ETIMEDOUT};
    return std::nullopt;
  }

 private:
  Kernel& kernel_;
  Tid tid_;
  Attempt attempt_;
  Terms terms_;
  std::atomic<bool> over_ = false;
  int64_t result_ = 0;
};

WaitList::~WaitList() {
  for (const auto& weak : waiters_) {
    if (const std::shared_ptr<Waiter> waiter = weak.lock()) waiter->Finish(Errno{EIDRM});
  }
}

Outcome WaitList::Wait(Task& task, Attempt attempt, Terms terms) {
  int timeout_ms = -1;
  if (terms.timeout) timeout_ms = terms.timeout->MillisecondsLeft();
  if (terms.deadline) timeout_ms = PollTimeout(*terms.deadline - absl::Now());
  auto waiter = std::make_shared<Waiter>(task, std::move(attempt), std::move(terms));
  waiters_.remove_if([](const auto& other) { return other.expired(); });
  waiters_.push_back(waiter);
  return platform::Park{std::move(waiter), timeout_ms};
}

bool WaitList::Retry() {
  const auto finishes = [](const auto& weak) {
    const std::shared_ptr<Waiter> waiter = weak.lock();
    return waiter && waiter->Retry();
  };
  // Each that finishes changes the object again, perhaps for one that came before it.
  for (bool any = false;; any = true) {
    const auto finished = std::ranges::find_if(waiters_, finishes);
    if (finished == waiters_.end()) return any;
    waiters_.erase(finished);
  }
}

int WaitList::Count(int reason) const {
  return static_cast<int>(std::ranges::count_if(waiters_, [reason](const auto& weak) {
    const std::shared_ptr<Waiter> waiter = weak.lock();
    return waiter && waiter->WaitsFor(reason);
  }));
}

}  // namespace picket::sentry
