#include "sentry/table/guest_filter.h"

#include "platform/loader/protocol.h"
#include "sentry/table/table.h"

namespace picket::sentry {

using platform::FilterAction;

// Never a call that may continue in the kernel: if a signal interrupted it, nothing would tell a
// wait that should fail with EINTR from a notification that was not yet received.
bool Trapping::Notifies(int number) const {
  const SyscallRow* row = FindRow(number, rows());
  return notify && row != nullptr && row->route == Route::kEmulate && !row->wants_stop;
}

platform::Filter Trapping::GuestFilter() const {
  platform::Filter filter{.otherwise = FilterAction::kTrace, .foreign_abi = FilterAction::kFail};
  for (const SyscallRow& row : SyscallTable(rows())) {
    if (Notifies(row.number)) filter.rules.push_back({row.number, FilterAction::kNotify});
    if (all) continue;
    if (const platform::ArgumentTest* form = row.lane_form) {
      if (Notifies(row.number))
        filter.rules.back().all_of = {platform::IsNot(form->index, form->value)};
      filter.rules.push_back({row.number, FilterAction::kAllow, {*form}});
    }
    if (row.route == Route::kRefuse && !see_refused) {
      filter.rules.push_back({row.number, FilterAction::kFail, {}, static_cast<int>(row.error)});
    }
    if (row.route != Route::kDirect) continue;
    if (row.direct_if.empty()) filter.rules.push_back({row.number, FilterAction::kAllow});
    for (const Allowed& form : row.direct_if) {
      filter.rules.push_back({row.number, FilterAction::kAllow, {form.first}});
      if (form.second.mask != 0) filter.rules.back().all_of.push_back(form.second);
    }
  }
  filter.rules.push_back({platform::loader::kLoadedCall, FilterAction::kFail});
  return filter;
}

}  // namespace picket::sentry
