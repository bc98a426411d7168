// Sockets in a sandbox's state folder, which is private to the user and hidden from every guest.
#pragma once

#include <string>

#include "base/fd.h"

namespace picket::sandbox {

// `state` is the store's path.
Result<OwnedFd> OpenSandboxFolder(const std::string& state, const std::string& name);

// For the holder of the sandbox's lock. Does not block in accept.
Result<OwnedFd> ListenInFolder(int folder, const char* name);
// EAGAIN if too many are waiting already.
Result<OwnedFd> ConnectInFolder(int folder, const char* name);

}  // namespace picket::sandbox
