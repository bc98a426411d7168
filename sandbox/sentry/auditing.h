// Joins the sentry's Evidence to the monitor, the event loop and the network.
#pragma once

#include "base/event_loop.h"
#include "sentry/evidence.h"

namespace picket::sentry {
class Kernel;
}

namespace picket::sandbox {

// Lives as long as the process.
class Auditing {
 public:
  Auditing(EventLoop& loop, bool everything);

  sentry::Evidence& evidence() { return evidence_; }
  // Before the first event.
  void Start(sentry::Kernel& kernel);

 private:
  void FlushSoon();

  EventLoop& loop_;
  sentry::Kernel* kernel_ = nullptr;
  sentry::Evidence evidence_;
};

}  // namespace picket::sandbox
