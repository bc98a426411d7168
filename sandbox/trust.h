// The certificates that the gate and the guest trust. Nothing here parses one.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sandbox/config.h"
#include "sandbox/grants.h"

namespace picket::wire {
class Spec;
}  // namespace picket::wire

namespace picket::sandbox {

// In PEM.
struct GuestTrust {
  std::string roots;       // Those that it would have had anyway.
  std::string roots_path;  // Where it has them. Empty if that file is not to be replaced.
  std::string extra;       // From `ca_files`.
};

// The certificates in the files. A relative path starts at the workspace.
absl::StatusOr<std::string> ReadCaFiles(const std::vector<std::string>& paths, Mode mode,
                                        const Grants& grants);
// Those of the caller's SSL_CERT_FILE, or else the system's.
std::string HostRoots(const Environment& environment, const Grants& grants);
GuestTrust PlanTrust(std::string extra, const Grants& grants);

// `authority` is the gate's certificate in DER, or empty. Leaves alone each variable that is set.
void AddTrust(const GuestTrust& trust, std::string_view authority, wire::Spec& spec);

}  // namespace picket::sandbox
