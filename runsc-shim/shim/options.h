// The runtime options of a task. They are those of runc's shim, and picket-oci's own flags.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "runsc-shim/shim/task.pb.h"

namespace picket::shim {

using api::Options;

// `given` is runc's options, TOML, or empty. A `cgroups_path` in systemd's form
// implies SystemdCgroup, since Docker and containerd 1.6 send that key only to runc's shim.
absl::StatusOr<Options> ReadOptions(const api::Any& given, const std::string& cgroups_path);

absl::Status StoreOptions(const std::string& bundle, const Options& options);
// The defaults, if none were stored.
absl::StatusOr<Options> LoadOptions(const std::string& bundle);

}  // namespace picket::shim
