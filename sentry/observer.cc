#include "sentry/observer.h"

#include <sys/wait.h>

#include <cstring>

#include "absl/strings/str_format.h"
#include "base/event_loop.h"
#include "base/strings.h"
#include "sentry/table/format.h"
#include "sentry/table/table.h"
#include "sentry/task.h"

namespace picket::sentry {

CallStats& Observer::StatsOf(const SyscallRow* row) {
  return stats_[row != nullptr ? row->name : "unknown"];
}

absl::Time Observer::Begin(Task& task, const SyscallRow* row, const platform::Call& call) {
  if (!active()) return {};
  task.call_number = call.number;
  if (trace_.valid()) task.traced_call = FormatCall(task.memory(), row, call);
  return MonotonicNow();
}

void Observer::Handled(const SyscallRow* row, absl::Time started) {
  if (!count_) return;
  CallStats& stats = StatsOf(row);
  ++stats.calls;
  stats.time += MonotonicNow() - started;
}

void Observer::End(Task& task, int64_t result) {
  const SyscallRow* row = FindRow(task.call_number);
  if (count_ && result < 0 && result > -512) ++StatsOf(row).errors;
  if (task.traced_call.empty()) return;
  Print(task, Cat(std::exchange(task.traced_call, {}), " = ", FormatResult(row, result)));
}

void Observer::Began(Task& task) {
  if (trace_.valid()) task.guest_tid();  // It cannot be learnt once the task has gone.
}

void Observer::Ended(Task& task, int wait_status) {
  if (!trace_.valid()) return;
  if (!task.traced_call.empty()) Print(task, Cat(task.traced_call, " = ?"));
  if (WIFEXITED(wait_status)) {
    Print(task, Cat("+++ exited with ", WEXITSTATUS(wait_status), " +++"));
    return;
  }
  const char* name = sigabbrev_np(WTERMSIG(wait_status));
  Print(task,
        Cat("+++ killed by SIG", name != nullptr ? name : Cat(WTERMSIG(wait_status)), " +++"));
}

void Observer::Print(Task& task, std::string_view text) {
  const std::string line = absl::StrFormat("%-5d %s\n", task.guest_tid(), Absl(text));
  if (!WriteAll(trace_.get(), line).ok()) trace_ = {};  // Nobody is reading any more.
}

}  // namespace picket::sentry
