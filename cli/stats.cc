#include "cli/stats.h"

#include <algorithm>
#include <functional>

#include "absl/strings/str_format.h"
#include "base/strings.h"
#include "cli/output.h"

namespace picket::cli {
namespace {

using sandbox::CallStats;

Row ToRow(const CallStats& call) {
  const double microseconds = static_cast<double>(call.nanoseconds) / 1e3;
  const auto calls = static_cast<double>(std::max<uint64_t>(call.calls, 1));
  return {call.name, Cat(call.calls), Cat(call.errors), absl::StrFormat("%.3f", microseconds / 1e3),
          absl::StrFormat("%.1f", microseconds / calls)};
}

}  // namespace

std::string FormatStats(std::vector<CallStats> stats) {
  std::ranges::stable_sort(stats, std::greater(), &CallStats::nanoseconds);
  std::vector<Row> rows = {{"syscall", "calls", "errors", "ms", "us/call"}};
  CallStats total{.name = "total"};
  for (const CallStats& call : stats) {
    rows.push_back(ToRow(call));
    total.calls += call.calls;
    total.errors += call.errors;
    total.nanoseconds += call.nanoseconds;
  }
  rows.push_back(ToRow(total));
  return FormatTable(std::move(rows), /*first_numeric=*/1);
}

}  // namespace picket::cli
