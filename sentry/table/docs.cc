#include "sentry/table/docs.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/strings.h"
#include "sentry/table/table.h"

namespace picket::sentry {
namespace {

constexpr std::string_view kIntroduction = R"(# System calls

Generated from `sentry/table/table.cc` by `build/tools/picket-syscall-docs > docs/syscalls.md`.

- **emulate**: trapped, and answered by the sentry.
- **emulate or pass on**: the same, but the sentry may let the host kernel run it.
- **direct**: run by the host kernel. It touches only the caller's memory, its own process tree or
  descriptors that it holds. Where forms are listed, only those are direct.
- **refuse**: fails with the errno shown.

A call without a row fails with `ENOSYS`, as does every call of the i386 and x32 ABIs. Results are
Linux's unless the note says otherwise.

)";

constexpr std::string_view kStrictIntroduction = R"(
## The strict profile

Under [`--profile strict`](security.md#the-strict-profile), these rows replace those above.

)";

constexpr std::string_view kLandlockIntroduction = R"(
## Under Landlock

With [`--containment landlock`](landlock.md), these replace both in turn. A process or group that is
not the guest's gives `ESRCH`.

)";

std::string ErrorName(Errno error) {
  return Cat("`", strerrorname_np(static_cast<int>(error)), "`");
}

std::string Ruling(const SyscallRow& row) {
  if (row.route == Route::kRefuse) return "refuse: " + ErrorName(row.error);
  if (row.route == Route::kEmulate) return row.passes_on ? "emulate or pass on" : "emulate";
  if (row.direct_if.empty()) return "direct";
  return "direct, else " + (row.handler.invoke != nullptr ? "emulate" : ErrorName(row.error));
}

std::string Note(const SyscallRow& row) {
  std::vector<std::string> forms;
  for (const Allowed& form : row.direct_if) forms.emplace_back(form.name);
  const std::string direct = forms.empty() ? "" : Cat("Direct: ", absl::StrJoin(forms, ", "), ". ");
  const std::string only = row.only_if != nullptr ? Cat("Only with ", row.only_if->name, ", else ",
                                                        ErrorName(row.error), ". ")
                                                  : "";
  return std::string(absl::StripAsciiWhitespace(Cat(only, direct, row.note)));
}

std::string TableOf(std::span<const SyscallRow> rows) {
  std::string text = "| Number | Call | Ruling | Note |\n|--:|---|---|---|\n";
  for (const SyscallRow& row : rows) {
    text += Cat("| ", row.number, " | `", row.name, "` | ", Ruling(row), " | ", Note(row), " |\n");
  }
  return text;
}

}  // namespace

std::string SyscallsPage() {
  const auto count = [](Route route) {
    return std::ranges::count(SyscallTable(), route, &SyscallRow::route);
  };
  return Cat(kIntroduction, count(Route::kEmulate), " calls are emulated, ", count(Route::kDirect),
             " direct and ", count(Route::kRefuse), " refused.\n\n", TableOf(SyscallTable()),
             kStrictIntroduction, TableOf(StrictRows()), kLandlockIntroduction,
             TableOf(LandlockRows()));
}

}  // namespace picket::sentry
