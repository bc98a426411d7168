// What a Puppet needs to make, disturb and watch traffic. traffic.cc has the functions.
#pragma once

#include "tests/support/puppet.h"

namespace picket::test {

void GiveTrafficTools(Puppet& puppet);

}  // namespace picket::test
