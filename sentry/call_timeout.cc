#include "sentry/call_timeout.h"

#include <algorithm>
#include <climits>

#include "base/event_loop.h"
#include "platform/abi.h"

namespace picket::sentry {

std::shared_ptr<CallTimeout> CallTimeout::Start(const CallTimeout* earlier, uint64_t subject,
                                                absl::Duration limit, Errno expired) {
  // A call that was made again cannot be told from a new one, but that it follows at once.
  constexpr absl::Duration kAtOnce = absl::Milliseconds(100);
  const absl::Time now = MonotonicNow();
  const bool continues = earlier != nullptr && earlier->subject_ == subject &&
                         earlier->limit_ == limit &&
                         now - absl::FromUnixNanos(earlier->paused_at_) < kAtOnce;
  return std::make_shared<CallTimeout>(subject, limit, continues ? earlier->deadline_ : now + limit,
                                       expired);
}

int CallTimeout::MillisecondsLeft() const { return PollTimeout(deadline_ - MonotonicNow()); }

std::optional<Outcome> CallTimeout::Redeem() {
  if (MonotonicNow() >= deadline_) return expired_;
  paused_at_ = absl::ToUnixNanos(MonotonicNow());
  return platform::Return{platform::kRestartUnhandled};
}

int PollTimeout(absl::Duration left) {
  return static_cast<int>(std::clamp<int64_t>(
      absl::ToInt64Milliseconds(absl::Ceil(left, absl::Milliseconds(1))), 0, INT_MAX));
}

Result<absl::Duration> CopyTimeout(const platform::GuestMemory& memory,
                                   GuestPtr<const timespec> at) {
  const timespec given = TRY(memory.Read(at));
  if (given.tv_sec < 0 || given.tv_nsec < 0 || given.tv_nsec >= 1'000'000'000) return Errno{EINVAL};
  return absl::DurationFromTimespec(given);
}

}  // namespace picket::sentry
