// Works out, from an audit log, the least policy under which its runs would pass again.
#pragma once

#include "absl/status/statusor.h"
#include "policy/draft.h"

namespace picket::cli {

// The log's texts are the guest's: none becomes a pattern that matches more than itself, unless a
// note says so.
absl::StatusOr<policy::Draft> Learn(int log);

}  // namespace picket::cli
