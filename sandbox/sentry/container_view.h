// A container's view: its root file system, and over that the bundle's mounts, in order.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "fs/synthetic.h"
#include "fs/view.h"
#include "fs/walk.h"
#include "sandbox/sentry/host_mounts.h"
#include "wire/control.pb.h"

namespace picket::sentry {
class Kernel;
}

namespace picket::sandbox {

struct SyntheticFileSystems {
  fs::SyntheticFs proc;
  fs::SyntheticFs sys;
  fs::SyntheticFs cgroup;
  fs::SyntheticFs dev;
  fs::SyntheticFs mqueue;
  fs::SyntheticFs filler;
};

// The view with only its root.
absl::StatusOr<std::unique_ptr<fs::View>> MakeContainerRoot(const wire::Spec& spec,
                                                            HostMounts& mounts, fs::Host& host);

// The rest, in the kernel's view, which goes on referring to `synthetic`. If the first process has
// a terminal, /dev/console leads to the first terminal that is opened.
absl::Status AddContainerMounts(const wire::Spec& spec, HostMounts& mounts,
                                const SyntheticFileSystems& synthetic, sentry::Kernel& kernel);

}  // namespace picket::sandbox
