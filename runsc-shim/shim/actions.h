// What containerd runs the shim's program for. Each returns what the program must print.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace picket::shim {

struct Invocation {
  std::string name_space;
  std::string id;
  std::string bundle;  // Absolute.
  std::string events_socket;
};

// Leaves a shim running for the container, or finds that of its pod. Returns its address.
absl::StatusOr<std::string> StartShim(const Invocation& invocation);

// Removes what is left of a container whose shim has gone.
absl::StatusOr<std::string> CleanUp(const Invocation& invocation);

absl::StatusOr<std::string> RuntimeInfo();
std::string VersionText();

}  // namespace picket::shim
