// What a Mount of the Spec needs of the host.
#pragma once

#include <string>

#include "wire/control.pb.h"

namespace picket::wire {

// The host tree, or a layer's lower one. Empty if it has none.
inline const std::string& TreePath(const Mount& mount) {
  return mount.has_host() ? mount.host().path() : mount.layer().lower_path();
}

inline bool WritesToTree(const Mount& mount) { return mount.has_host() && !mount.read_only(); }

}  // namespace picket::wire
