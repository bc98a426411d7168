#pragma once

#include <cstdint>

#include "absl/synchronization/mutex.h"
#include "base/event_loop.h"
#include "base/fd.h"
#include "platform/supervisor.h"

namespace picket::platform {

class Tether;
class Tracer;

// Serves seccomp notifications on threads of its own. An outcome that needs the caller's registers
// is passed to the tracer. Lives as long as the process.
class Notifier {
 public:
  Notifier(OwnedFd listener, EventLoop& loop, Tracer& tracer, Tether& tether,
           Supervisor& supervisor, bool report_results)
      : listener_(std::move(listener)),
        loop_(loop),
        tracer_(tracer),
        tether_(tether),
        supervisor_(supervisor),
        report_results_(report_results) {}

  Result<> Start();
  void SettleGifts(Tid tid) { const absl::MutexLock closed(&GivingLock(tid)); }

 private:
  void Serve();
  void Answer(uint64_t id, Tid tid, Outcome outcome);
  void Give(uint64_t id, Tid tid, GiveFd give);
  void Finish(uint64_t id, Tid tid, int64_t result);
  void Reply(uint64_t id, int64_t result) const;

  absl::Mutex& GivingLock(Tid tid) { return giving_[HostPid(tid) % giving_.size()]; }

  // Held until our own copy of a descriptor that we gave is closed.
  std::array<absl::Mutex, 64> giving_;
  OwnedFd listener_;
  EventLoop& loop_;
  Tracer& tracer_;
  Tether& tether_;
  Supervisor& supervisor_;
  bool report_results_;
  int threads_ = 0;
};

}  // namespace picket::platform
