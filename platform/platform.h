// Catching the guest's system calls.
//
// Both platforms keep ptrace attached, for forks, execs, exits and signals, and take calls as
// seccomp stops. The notify platform takes the frequent ones as seccomp notifications instead, on
// a pool of threads, at half the cost. Which call goes which way is the filter's choice; the
// Supervisor cannot tell, and may answer any call with any Outcome.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "base/event_loop.h"
#include "platform/call.h"
#include "platform/filter.h"
#include "platform/supervisor.h"

namespace picket::platform {

class Debuggers;
class Notifier;
class Tether;
class Tracer;

struct Options {
  // Whether the guest's filter turns this call number into a notification.
  std::function<bool(int)> notifies;
  bool report_results = false;
};

// The loader's executable. It belongs at loader::kPath.
std::string_view LoaderImage();

// For a child that has been attached: installs the filter and runs the loader. Returns
// only on failure. Does not allocate.
Errno EnterLoader(std::span<const sock_filter> filter, bool with_listener, char* const* arguments,
                  char* const* environment);

// Use on the thread that runs `loop`, but for what is marked thread-safe. Lives as long as the
// process.
class Platform {
 public:
  Platform(EventLoop& loop, Options options);
  ~Platform();

  // Traces a child, and all that descend from it: the guest's process 1 first, then any other.
  // The guest dies if this process does.
  Result<> Attach(Tid root);
  // Waits until it has called EnterLoader, and keeps it stopped. ESRCH if it ended instead.
  Result<> AwaitLoader(Tid root);
  Result<> Start(Supervisor& supervisor);
  // Lets a root run, after Start. May be tried again if it fails.
  Result<> Release(Tid root);

  // Keeps a thread, and any that it is making, from running, in a way that the guest cannot see.
  // Returns whether it has come to rest: ask again until it has.
  bool Pause(Tid tid);
  void UnpauseAll();

  // Says that the ticket that `tid` is parked on is ready. Thread-safe.
  void Wake(Tid tid);
  // Returns once we hold no copy of a descriptor that `tid` was given. Thread-safe.
  void SettleGifts(Tid tid);
  Tether& tether() { return *tether_; }
  Debuggers* debuggers();  // Null until Start.

 private:
  // Each installs a filter, and so has a listener, of its own.
  struct Root {
    OwnedFd listener;
    std::unique_ptr<Notifier> notifier;
  };

  EventLoop& loop_;
  Options options_;
  std::unique_ptr<Tether> tether_;
  std::optional<Tid> init_;
  std::map<Tid, Root> roots_;  // Fixed once started.
  std::unique_ptr<Tracer> tracer_;
};

}  // namespace picket::platform
