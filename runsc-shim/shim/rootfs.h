// The mounts that make up a container's root, in its bundle's "rootfs".
#pragma once

#include <string>

#include "absl/status/status.h"
#include "runsc-shim/shim/task.pb.h"

namespace picket::shim {

// Puts `mount` on top of what is there.
absl::Status MountRoot(const std::string& bundle, const api::Mount& mount);

// Undoes every mount there, if there is any.
absl::Status UnmountRoot(const std::string& bundle);

}  // namespace picket::shim
