// `--trace` and `--stats`.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>

#include "absl/time/time.h"
#include "base/fd.h"
#include "platform/call.h"

namespace picket::sentry {

class Task;
struct SyscallRow;

struct CallStats {
  uint64_t calls = 0;
  uint64_t errors = 0;
  absl::Duration time;  // In the handler.
};

// Sees the calls that reach the sentry. Costs a test of a flag when neither is asked for.
class Observer {
 public:
  // Lines go to `trace`, if it is valid.
  Observer(OwnedFd trace, bool count) : trace_(std::move(trace)), count_(count) {}

  bool active() const { return count_ || trace_.valid(); }
  const std::map<std::string_view, CallStats>& stats() const { return stats_; }

  // Before the handler, while the arguments can be read; after it; and once the result is known.
  // `row` is null for an unknown call.
  absl::Time Begin(Task& task, const SyscallRow* row, const platform::Call& call);
  void Handled(const SyscallRow* row, absl::Time started);
  void End(Task& task, int64_t result);

  void Began(Task& task);
  void Ended(Task& task, int wait_status);

 private:
  CallStats& StatsOf(const SyscallRow* row);
  void Print(Task& task, std::string_view text);

  OwnedFd trace_;
  bool count_;
  std::map<std::string_view, CallStats> stats_;
};

}  // namespace picket::sentry
