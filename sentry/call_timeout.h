#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "absl/time/time.h"
#include "sentry/arguments.h"

namespace picket::sentry {

// The timeout of one blocking call, which may be made again several times before it runs out.
// SA_RESTART does not apply to such a call.
class CallTimeout final : public platform::Ticket {
 public:
  // Of a call that waits on `subject` for `limit`. `earlier` is that of the thread's last wait.
  static std::shared_ptr<CallTimeout> Start(const CallTimeout* earlier, uint64_t subject,
                                            absl::Duration limit, Errno expired);
  CallTimeout(uint64_t subject, absl::Duration limit, absl::Time deadline, Errno expired)
      : subject_(subject), limit_(limit), deadline_(deadline), expired_(expired) {}

  int MillisecondsLeft() const;

  bool ready() const override { return false; }
  std::optional<Outcome> Redeem() override;

 private:
  uint64_t subject_;
  absl::Duration limit_;
  absl::Time deadline_;
  Errno expired_;
  std::atomic<int64_t> paused_at_ = INT64_MIN;
};

// As poll takes it: rounded up, and cut to what fits.
int PollTimeout(absl::Duration left);

// A timeout that a call was given. EINVAL unless it is a valid one.
Result<absl::Duration> CopyTimeout(const platform::GuestMemory& memory,
                                   GuestPtr<const timespec> at);

}  // namespace picket::sentry
