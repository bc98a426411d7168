// `--allow-registry`: lets a package manager inside reach the registries that it uses outside.
//
// Settings are only read, never from a place that a guest could have written, and no tool is run.
// The guest is given settings made afresh, which hold URLs without credentials, and certificates.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "sandbox/config.h"
#include "sandbox/grants.h"

namespace picket::wire {
class NetworkPolicy;
}  // namespace picket::wire

namespace picket::sandbox {

struct GuestSettings {
  Environment environment;
  std::map<std::string, std::string> files;  // Read-only, by path.
  std::vector<std::string> directories;      // The guest's own. Parents come first.
};

struct HostSettings {
  const Environment& environment;
  const Grants& grants;
  std::string root = "/";  // Where the host's /etc and /usr are.
};

absl::Status AllowRegistry(Registry registry, const HostSettings& host, wire::NetworkPolicy& rules,
                           GuestSettings& guest);

}  // namespace picket::sandbox
