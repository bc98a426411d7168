// The namespaces that a container's monitor lives in. Engines, hooks and the pod's other containers
// find them through its pid. The guest is in none of them, but in empty ones beneath.
#pragma once

#include "absl/status/status.h"
#include "runsc-shim/bundle/bundle.h"

namespace picket::oci {

// For the process that forks the monitor, which is then process 1 of a PID namespace.
absl::Status EnterNamespaces(const Bundle& bundle);

// For the monitor: gives it a /proc, and sets the names, the loopback interface and the sysctls.
absl::Status FurnishNamespaces(const Bundle& bundle);

// The names that the namespace has now.
void ReadHostNames(wire::Spec& spec);

// Once the sentry and the gate have started. Tools such as `podman cp` enter the monitor's mount
// namespace and take it for the container's, so its root becomes the root file system, with the
// volumes, and nothing else of the host. The monitor itself must not run in a tree that the guest
// writes: its own root becomes an empty folder, and its working directory its procfs.
absl::Status LeaveHostFiles(const Bundle& bundle);

}  // namespace picket::oci
