// Seccomp's fatal actions, for a call that the sentry has judged.
//
// Only a filter can kill with SIGSYS or force that signal. So the sentry continues with one of
// these numbers, which no kernel has, in the call's place, and the guest's filter acts on it.
#pragma once

#include "platform/abi.h"

namespace picket::platform {

inline constexpr int kKillThreadCall = 1003;
inline constexpr int kKillProcessCall = 1004;
// Plus the number of the call.
inline constexpr int kFirstTrapCall = 1 << 16;

// For a thread that is stopped with SIGSYS: makes a trap tell of the call that the guest made.
Result<> MendTrap(Tid tid);

}  // namespace picket::platform
