// The calls that wait on one IPC object. As on Linux, whoever changes the object finishes those
// that it can, in the order that they came. It belongs to the kernel's lock.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>

#include "absl/time/time.h"
#include "sentry/arguments.h"

namespace picket::sentry {

class CallTimeout;
class Task;

class WaitList {
 public:
  // Nothing while the call must wait. It holds no task, and is not run once the list has gone.
  using Progress = std::optional<Result<int64_t>>;
  using Attempt = std::function<Progress()>;

  struct Terms {
    std::shared_ptr<CallTimeout> timeout;  // A relative one, or null.
    // On the wall clock, and then ETIMEDOUT. With this, SA_RESTART applies.
    std::optional<absl::Time> deadline;
    std::shared_ptr<const int> reason;  // For Count.
  };

  WaitList() = default;
  WaitList(const WaitList&) = delete;
  WaitList& operator=(const WaitList&) = delete;
  // Its calls fail with EIDRM.
  ~WaitList();

  Outcome Wait(Task& task, Attempt attempt, Terms terms);
  // After any change. Returns whether it finished a call.
  bool Retry();
  int Count(int reason) const;

 private:
  class Waiter;

  std::list<std::weak_ptr<Waiter>> waiters_;
};

}  // namespace picket::sentry
