// How each of our processes learns that Landlock is the second wall, in place of namespaces.
#pragma once

#include <string_view>

#include "wire/control.pb.h"

namespace picket::wire {

// The one argument of the sentry and of the gate.
inline constexpr const char* kLandlockArgument = "landlock";
// The last name of Spec.landlock_scratch.
inline constexpr const char* kScratchName = "scratch";
// The folder in that which holds what the guest writes, such as /dev/shm.
inline constexpr const char* kScratchFiles = "files";

inline bool UnderLandlock(const Spec& spec) { return !spec.landlock_scratch().empty(); }

// For `main`, before it has read its spec.
inline bool StartedUnderLandlock(int count, char** arguments) {
  return count == 2 && std::string_view(arguments[1]) == kLandlockArgument;
}

}  // namespace picket::wire
