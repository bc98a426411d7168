// Turns a request into what the sentry is told.
#pragma once

#include "sandbox/accounts.h"
#include "sandbox/config.h"
#include "sandbox/grants.h"
#include "sandbox/view.h"
#include "wire/control.pb.h"

namespace picket::sandbox {

// Leaves out host_identity, terminal_streams and trace, which depend on how it is launched.
wire::Spec BuildSpec(const Config& config, const Grants& grants, const Caller& caller,
                     const Places& places);

}  // namespace picket::sandbox
