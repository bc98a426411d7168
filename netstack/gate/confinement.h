// The wall round the gate: what is left to it if a sentry or a server takes it over. It keeps the
// host's network, and nothing else of the host.
#pragma once

#include "absl/status/status.h"
#include "platform/filter.h"
#include "wire/gate_control.pb.h"

namespace picket::gate {

// The host calls that the gate may make.
platform::Filter GateFilter(const wire::GateSpec& spec);

// Leaves this process in an empty root, as the Spec's user, without capabilities, and under its
// seccomp allow-list. Under Landlock, a domain without files stands for the empty root.
absl::Status ConfineGate(const wire::GateSpec& spec);

}  // namespace picket::gate
