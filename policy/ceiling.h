// Joins a policy to the administrator's. Pure.
#pragma once

#include "policy/reader.h"

namespace picket::policy {

// Sets `policy.ceiling`, and makes each section carry what is stricter there. A section that the
// ceiling leaves out limits nothing.
void PutUnder(Policy ceiling, Policy& policy);

}  // namespace picket::policy
