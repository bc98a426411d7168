// Any of Picket's seccomp filters as text, so that a change to one shows in review.
#pragma once

#include <string>

#include "platform/filter.h"

namespace picket::sentry {

// A line for each rule that does not repeat the default, in the order of the calls' names. The
// names are the table's, so the text does not depend on the host's libseccomp.
std::string DumpFilter(const platform::Filter& filter);

}  // namespace picket::sentry
