// Files and folders of the host, by path. Reading needs /proc.
#pragma once

#include <string>

#include "base/fd.h"

namespace picket {

// These are for a path that someone less trusted may have chosen. They open nothing but a regular
// file, since opening a device or a FIFO can have an effect. Anything else is EISDIR or EINVAL.
// `flags` may have O_NOFOLLOW.
Result<std::string> ReadRegularFile(const std::string& path, size_t limit, int flags = 0);
// No symlink leads out of `root`.
Result<std::string> ReadRegularFileIn(const std::string& root, const std::string& path,
                                      size_t limit);

// With its missing parents. One that exists is left as it is.
Result<> MakeDirectories(const std::string& path, mode_t mode);

}  // namespace picket
