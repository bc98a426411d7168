// Who a sandbox is on the host: the user namespace that its sentry starts in.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "sandbox/config.h"

namespace picket::sandbox {

// See wire::HostIdentity.
struct IdMaps {
  bool privileged = false;
  UserIds guest;
  std::string uid_map;  // As written to /proc/PID/uid_map.
  std::string gid_map;
};

// The maps for a caller whose own namespace has these. A root who has no id to spare for the guest,
// as under `unshare -r`, is treated as any other user.
IdMaps ChooseIdMaps(UserIds caller, std::string_view own_uid_map, std::string_view own_gid_map);

// With a `guest_id` other than 0, that is the guest's user and group. It takes root.
absl::StatusOr<IdMaps> CurrentIdMaps(uint32_t guest_id = 0);

}  // namespace picket::sandbox
