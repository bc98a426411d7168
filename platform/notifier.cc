#include "platform/notifier.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "base/thread.h"
#include "platform/abi.h"
#include "platform/notify_ioctls.h"
#include "platform/tether.h"
#include "platform/tracer.h"

namespace picket::platform {
namespace {

// One thread can wait for the next call while another answers, or is slow on the host.
constexpr int kThreads = 2;

}  // namespace

Result<> Notifier::Start() {
  // Hands the CPU straight from caller to sentry and back. Optional: Linux 6.6 has it.
  ioctl(listener_.get(), kNotifySetFlags, kNotifySyncWakeUp);
  for (; threads_ < kThreads; ++threads_) TRY(StartThread([this] { Serve(); }));
  return Ok{};
}

void Notifier::Serve() {
  tether_.Enlist();
  while (true) {
    seccomp_notif request{};
    if (ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_RECV, &request) < 0) {
      if (errno != ENOENT && errno != EINTR) std::abort();  // Nobody would answer the guest.
      // The caller was interrupted or killed; or all have gone, and we would spin.
      pollfd listener{listener_.get(), POLLIN};
      if (poll(&listener, 1, 0) > 0 && (listener.revents & POLLHUP) != 0) return;
      continue;
    }
    const Tid tid{static_cast<pid_t>(request.pid)};
    Call call{.number = request.data.nr};
    std::ranges::copy(request.data.args, call.args.begin());

    tether_.OnCall(tid);
    Answer(request.id, tid, supervisor_.OnCall(tid, call));
  }
}

void Notifier::Answer(uint64_t id, Tid tid, Outcome outcome) {
  if (const auto* done = std::get_if<Return>(&outcome)) return Finish(id, tid, done->value);
  if (auto* give = std::get_if<GiveFd>(&outcome); give != nullptr && !give->path_only) {
    return Give(id, tid, std::move(*give));
  }
  loop_.Post([this, id, tid, outcome = std::move(outcome)]() mutable {
    tracer_.TakeOver(tid, std::move(outcome));
    Reply(id, kRestartAlways);
  });
}

void Notifier::Give(uint64_t id, Tid tid, GiveFd give) {
  const bool at_once = give.may_linger && !report_results_;
  seccomp_notif_addfd request{
      .id = id,
      .flags = at_once ? static_cast<unsigned>(SECCOMP_ADDFD_FLAG_SEND) : 0U,
      .srcfd = static_cast<unsigned>(give.fd.get()),
      .newfd_flags = give.close_on_exec ? O_CLOEXEC : 0U};
  tether_.OnGift(tid);
  absl::ReleasableMutexLock lingering(&GivingLock(tid));
  const Result<int> number = Checked(ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_ADDFD, &request));
  give.fd = {};
  lingering.Release();
  if (!number.ok()) return Finish(id, tid, ErrorValue(number.error()));
  if (!at_once) Finish(id, tid, *number);
}

void Notifier::Finish(uint64_t id, Tid tid, int64_t result) {
  if (report_results_) supervisor_.OnResult(tid, result);
  Reply(id, result);
}

void Notifier::Reply(uint64_t id, int64_t result) const {
  seccomp_notif_resp response{.id = id, .val = result};
  ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_SEND, &response);  // Fails if the caller has died.
}

}  // namespace picket::platform
