#include "sandbox/sentry/auditing.h"

#include "netstack/stack.h"
#include "sandbox/sentry/control.h"
#include "sentry/kernel.h"
#include "wire/audit.pb.h"

namespace picket::sandbox {
namespace {

constexpr absl::Duration kFlushDelay = absl::Milliseconds(20);

}  // namespace

Auditing::Auditing(EventLoop& loop, bool everything)
    : loop_(loop), evidence_({everything, ReportEvents, [this] { FlushSoon(); }}) {}

void Auditing::Start(sentry::Kernel& kernel) {
  kernel_ = &kernel;
  kernel.network().gate().ReportRefusalsTo([this](const wire::AuditEvent& event, bool recorded) {
    const auto pid = static_cast<pid_t>(event.pid());
    sentry::Task* task = pid > 0 ? kernel_->FindByGuestTid(pid) : nullptr;
    if (!recorded && task != nullptr) return evidence_.Deny(*task, event);
    if (!recorded) evidence_.Record(event);
    evidence_.Tell(task, event);
  });
}

// Only the loop's own thread may set a timer.
void Auditing::FlushSoon() {
  loop_.Post([this] {
    loop_.After(kFlushDelay, [this] {
      const sentry::Kernel::Lock lock(*kernel_);
      evidence_.Flush();
    });
  });
}

}  // namespace picket::sandbox
