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
- **direct**: run by the host kernel. It touches only the caller's memory, its own process tree or
  descriptors that it holds. Where forms are listed, only those are direct.
- **refuse**: fails with the errno shown.

A call without a row fails with `ENOSYS`, as does every call of the i386 and x32 ABIs. Results are
Linux's unless the note says otherwise.

)";

std::string ErrorName(Errno error) {
  return Cat("`", strerrorname_np(static_cast<int>(error)), "`");
}

std::string Ruling(const SyscallRow& row) {
  if (row.route == Route::kRefuse) return "refuse: " + ErrorName(row.error);
  if (row.route == Route::kEmulate) return "emulate";
  if (row.direct_if.empty()) return "direct";
  return "direct, else " + (row.handler.invoke != nullptr ? "emulate" : ErrorName(row.error));
}

std::string Note(const SyscallRow& row) {
  std::vector<std::string> forms;
  for (const Allowed& form : row.direct_if) forms.emplace_back(form.name);
  const std::string direct = forms.empty() ? "" : Cat("Direct: ", absl::StrJoin(forms, ", "), ". ");
  return std::string(absl::StripAsciiWhitespace(Cat(direct, row.note)));
}

}  // namespace

std::string SyscallsPage() {
  const auto count = [](Route route) {
    return std::ranges::count(SyscallTable(), route, &SyscallRow::route);
  };
  std::string page = Cat(kIntroduction, count(Route::kEmulate), " calls are emulated, ",
                         count(Route::kDirect), " direct and ", count(Route::kRefuse),
                         " refused.\n\n| Number | Call | Ruling | Note |\n|--:|---|---|---|\n");
  for (const SyscallRow& row : SyscallTable()) {
    page += Cat("| ", row.number, " | `", row.name, "` | ", Ruling(row), " | ", Note(row), " |\n");
  }
  return page;
}

}  // namespace picket::sentry
