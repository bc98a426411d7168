// The wall round the gate: what is left to it if a sentry or a server takes it over. It keeps the
// host's network, and nothing else of the host.
#pragma once

#include "absl/status/status.h"
#include "wire/gate_control.pb.h"

namespace picket::gate {

// Leaves this process in an empty root, as the Spec's user, without capabilities, and under its
// seccomp allow-list.
absl::Status ConfineGate(const wire::GateSpec& spec);

}  // namespace picket::gate
