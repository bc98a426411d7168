// Reads the sentry's last word, trusting none of it.
#pragma once

#include "sandbox/outcome.h"
#include "wire/control.pb.h"

namespace picket::sandbox {

Outcome OutcomeOf(const wire::Report::Exited& exited);
Outcome OutcomeOf(const wire::Report::Failed& failed);

}  // namespace picket::sandbox
