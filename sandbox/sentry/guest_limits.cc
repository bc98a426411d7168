#include "sandbox/sentry/guest_limits.h"

#include <fcntl.h>

#include <algorithm>

#include "absl/strings/numbers.h"
#include "base/strings.h"
#include "sentry/kernel.h"
#include "wire/task_limit.h"

namespace picket::sandbox {
namespace {

// More than any of Picket's own processes usually holds.
constexpr int64_t kHandicap = int64_t{32} << 20;
constexpr int64_t kMostAdjustment = 1000;

Result<> LimitTasks(pid_t pid, const sentry::Limits& limits) {
  if (!limits.Tasks()) return Ok{};
  rlimit limit{};
  TRY(Succeeded(prlimit(pid, RLIMIT_NPROC, nullptr, &limit)));
  if (const sentry::Limits::Number fixed = limits.fixed_tasks()) {
    limit.rlim_max = std::min<rlim_t>(limit.rlim_max, *fixed + wire::kUncountedTasks);
  }
  limit.rlim_cur = std::min({limit.rlim_cur, limit.rlim_max, wire::SoftTaskLimit(limits.Tasks())});
  return Succeeded(prlimit(pid, RLIMIT_NPROC, &limit, nullptr));
}

// The kernel kills the largest process, counting each point of adjustment as a thousandth of the
// limit. A crowd of small guests would otherwise cost the sentry its life, and all of them theirs.
Result<> OfferToOomKiller(pid_t pid, const sentry::Limits& limits) {
  const sentry::Limits::Number memory = limits.Memory();
  if (!memory || *memory == 0) return Ok{};
  const std::string file = Cat(pid, "/oom_score_adj");
  int64_t adjustment = 0;
  if (!absl::SimpleAtoi(TRY(ReadFileAt(AT_FDCWD, file, 16)), &adjustment)) return Errno{EIO};
  // The score also ranks it when the whole host is short, so one that was chosen stands.
  if (adjustment != 0) return Ok{};
  adjustment = (kHandicap * kMostAdjustment + *memory - 1) / *memory;
  return WriteAll(TRY(OpenAt(AT_FDCWD, file, O_WRONLY)).get(),
                  Cat(std::min(adjustment, kMostAdjustment)));
}

}  // namespace

Result<> ImposeLimits(const sentry::Task& task) {
  const sentry::Limits& limits = task.kernel().config().facts.limits();
  TRY(LimitTasks(platform::HostPid(task.tid()), limits));
  return OfferToOomKiller(platform::HostPid(task.tid()), limits);
}

void ClampLimits(const sentry::Task& task, wire::Process& process) {
  const rlim_t most = wire::SoftTaskLimit(task.kernel().config().facts.limits().Tasks());
  for (wire::Process::Limit& limit : *process.mutable_limits()) {
    if (limit.resource() == RLIMIT_NPROC) limit.set_soft(std::min<rlim_t>(limit.soft(), most));
  }
}

}  // namespace picket::sandbox
