// Who may do what with a System V object.
#pragma once

#include <sys/ipc.h>

#include "sentry/identity.h"

namespace picket::sentry {

inline constexpr unsigned kIpcModeBits = 0777;

// Of an object that `creator` makes with these flags.
ipc_perm NewPermissions(const Identity& creator, key_t key, int flags);
// EACCES unless the caller has all of `wanted`: the bits of a mode, in any of its three places.
Result<> CheckIpcAccess(const Identity& caller, const ipc_perm& object, unsigned wanted);
// EPERM unless the caller owns it, made it, or has the capability.
Result<> CheckIpcControl(const Identity& caller, const ipc_perm& object, int capability);
// IPC_SET.
Result<> SetPermissions(ipc_perm& object, const ipc_perm& wanted);

}  // namespace picket::sentry
