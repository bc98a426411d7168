// The second wall under `--containment landlock`, where the sentry and the guest stay in the host's
// namespaces and are its user. Three domains nest, so that each can trace and signal only those
// within it:
//
//   the keeper's   holds nothing but the sandbox's processes
//   the sentry's   the granted trees, a few devices, and the host's /proc
//   the guest's    the loader
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "sandbox/sentry/host_mounts.h"
#include "sandbox/sentry/process_setup.h"
#include "wire/control.pb.h"

namespace picket::sandbox {

// In place of GrantMounts and EnterEmptyRoot, and before the guest is forked. The descriptors are
// of the host's own mounts. Opens `terminal` if the Spec wants one: no other can be opened later.
absl::StatusOr<HostMounts> EnterSentryDomain(const wire::Spec& spec, GuestTerminal& terminal);

Result<> EnterGuestDomain(const wire::Spec& spec);
std::string LoaderPath(const wire::Spec& spec);

}  // namespace picket::sandbox
