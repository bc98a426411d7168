// Catching the guest's system calls.
//
// Both platforms keep ptrace attached, for forks, execs, exits and signals, and take calls as
// seccomp stops. The notify platform takes the frequent ones as seccomp notifications instead, on
// a pool of threads, at half the cost. Which call goes which way is the filter's choice; the
// Supervisor cannot tell, and may answer any call with any Outcome.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "base/event_loop.h"
#include "platform/call.h"
#include "platform/filter.h"
#include "platform/supervisor.h"

namespace picket::platform {

class Notifier;
class Tracer;

struct Options {
  // Whether the guest's filter turns this call number into a notification.
  std::function<bool(int)> notifies;
  bool report_results = false;
};

// The loader's executable. It belongs at loader::kPath in the guest's real root.
std::string_view LoaderImage();

// For the guest's first process, once attached: installs the filter and runs the loader. Returns
// only on failure. Does not allocate.
Errno EnterLoader(std::span<const sock_filter> filter, bool with_listener, char* const* arguments,
                  char* const* environment);

// Use on the thread that runs `loop`, but for what is marked thread-safe. Lives as long as the
// process.
class Platform {
 public:
  Platform(EventLoop& loop, Options options);
  ~Platform();

  // Traces the guest's first process. The guest dies if this process does.
  Result<> Attach(Tid init);
  // Waits until it has called EnterLoader, and keeps it stopped. ESRCH if it ended instead.
  Result<> AwaitLoader();
  // Lets the guest run.
  Result<> Start(Supervisor& supervisor);

  // Says that the ticket that `tid` is parked on is ready. Thread-safe.
  void Wake(Tid tid);
  // Returns once we hold no copy of a descriptor that `tid` was given. Thread-safe.
  void SettleGifts(Tid tid);

 private:
  EventLoop& loop_;
  Options options_;
  Tid init_{};
  OwnedFd listener_;
  std::unique_ptr<Tracer> tracer_;
  std::unique_ptr<Notifier> notifier_;
};

}  // namespace picket::platform
