// Connects to the host's Unix sockets, for the gate. Each connection is a non-blocking stream.
//
// `descriptor_folder` is "/proc/self/fd/", or whatever leads there.
#pragma once

#include <string>

#include "base/fd.h"
#include "sandbox/network.h"

namespace picket::sandbox {

// `handle` is an O_PATH descriptor of the socket's file.
Result<OwnedFd> DialSocketFile(int handle, const std::string& descriptor_folder);

// `path` is the guest's, and hostile. It is looked up beneath its volume, and no symlink is
// followed. The server sees `client`, with no further groups.
Result<OwnedFd> DialInVolume(const Volumes& volumes, const std::string& path,
                             const std::string& descriptor_folder, UserIds client);

}  // namespace picket::sandbox
