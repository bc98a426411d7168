// The guest's seccomp filter, from the table.
#pragma once

#include "platform/filter.h"
#include "sentry/table/table.h"

namespace picket::sentry {

struct Trapping {
  bool notify = true;        // The platform.
  bool all = false;          // Direct calls go through the sentry too.
  bool see_refused = false;  // So do refused ones, for the trace. Otherwise the filter fails them.
  bool strict = false;       // The profile.
  bool landlock = false;     // The containment, whose rows are strict too.

  Rows rows() const {
    if (landlock) return Rows::kLandlock;
    return strict ? Rows::kStrict : Rows::kStandard;
  }
  // Whether the call arrives as a notification.
  bool Notifies(int number) const;
  platform::Filter GuestFilter() const;
};

}  // namespace picket::sentry
