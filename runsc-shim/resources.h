// Limits and statistics in OCI's and runc's JSON.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "runsc-shim/bundle/field.h"
#include "sandbox/cgroup/cgroup.h"

namespace picket::oci {

// `linux.resources`.
sandbox::Resources ReadResources(const Field& top);
// The same alone, as `update --resources` takes it.
absl::StatusOr<sandbox::Resources> ReadResources(std::string_view text, std::string_view file_name);

// The flags of `runc update`, without their dashes, and what each is for.
const std::map<std::string, std::string>& ResourceFlags();
absl::Status SetResourceFlag(const std::string& name, const std::string& value,
                             sandbox::Resources& resources);

// The `data` of a "stats" event of `runc events`.
absl::StatusOr<std::string> StatsJson(const sandbox::Cgroup& cgroup);

}  // namespace picket::oci
