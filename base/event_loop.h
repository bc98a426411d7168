// A single-threaded loop over descriptors, posted work and timers.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "base/fd.h"
#include "base/result.h"

namespace picket {

// Every callback runs on the thread that calls Run. Only Post may be called from another.
class EventLoop {
 public:
  using Callback = absl::AnyInvocable<void()>;

  static Result<std::unique_ptr<EventLoop>> Create();

  // Calls back whenever `fd` is readable. The descriptor must outlive the loop.
  Result<> Watch(int fd, Callback callback);
  void Post(Callback callback);
  void After(absl::Duration delay, Callback callback);

  // Returns only if the host fails. After each event it stays awake for `linger`, giving way to any
  // other thread: where events come in bursts, waking an idle CPU costs more than the work.
  Errno Run(absl::Duration linger = {});

 private:
  EventLoop(OwnedFd epoll, OwnedFd bell) : epoll_(std::move(epoll)), bell_(std::move(bell)) {}
  void RunPosted();
  // Returns the milliseconds until the next timer, or -1.
  int RunTimers();

  OwnedFd epoll_;
  OwnedFd bell_;
  std::map<int, Callback> watched_;
  std::multimap<absl::Time, Callback> timers_;
  absl::Mutex mu_;
  std::vector<Callback> posted_ ABSL_GUARDED_BY(mu_);
};

// The time on a clock that never steps.
absl::Time MonotonicNow();

}  // namespace picket
