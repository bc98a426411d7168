#pragma once

#include "sentry/arguments.h"

namespace picket::sentry {

class Kernel;

// If the call just handled copied a host file into the sandbox, makes every descriptor that is open
// on the original refer to the copy, at the same offset, before the call has `outcome`. Descriptors
// that shared an offset still do. Mappings keep the original.
Outcome FollowCopies(Kernel& kernel, Outcome outcome);

}  // namespace picket::sentry
