// Keeps a thread that is opening one file after another on the same CPU as those that serve it.
//
// A notification and its reply hand the CPU straight over, but the kernel's ADDFD does not: it
// wakes the caller on another CPU if one is idle, which costs more than the open itself.
//
// The guest must not notice. So the tether is cut at every ptrace stop, which is how the calls on
// affinity arrive, and a child does not keep it. It is also cut when another thread makes a call,
// and after a few time slices, so that the scheduler can balance.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "base/event_loop.h"
#include "platform/call.h"

namespace picket::platform {

// Thread-safe. Lives as long as the process.
class Tether {
 public:
  // Needs the host's /sys.
  explicit Tether(EventLoop& loop);

  // From each thread that serves notifications.
  void Enlist();
  void OnCall(Tid tid);
  void OnGift(Tid tid);

  void Cut();
  // Cuts, and never ties `tid` again: another thread is about to read or set its affinity.
  void Spare(Tid tid);
  // Cuts. Returns whether a child that `tid` has just made may have its tether.
  bool OnStop(Tid tid);
  // Gives that child its parent's own affinity.
  void Free(Tid parent, Tid child) const;
  void OnExit(Tid tid);

 private:
  void Tie(Tid tid) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void Untie() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  EventLoop& loop_;
  const long cpus_;  // Online.
  absl::Mutex mu_;
  std::vector<pid_t> servers_ ABSL_GUARDED_BY(mu_);
  Tid caller_ ABSL_GUARDED_BY(mu_){};
  int streak_ ABSL_GUARDED_BY(mu_) = 0;
  absl::Time last_gift_ ABSL_GUARDED_BY(mu_);
  std::optional<int> tied_to_ ABSL_GUARDED_BY(mu_);  // The CPU of `caller_`.
  uint64_t ties_ ABSL_GUARDED_BY(mu_) = 0;
  absl::flat_hash_set<Tid> tied_since_stop_ ABSL_GUARDED_BY(mu_);
  absl::flat_hash_set<Tid> spared_ ABSL_GUARDED_BY(mu_);
};

}  // namespace picket::platform
