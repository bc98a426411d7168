// Removal of directories that a sandbox could write to.
#pragma once

#include <string>

#include "base/result.h"

namespace picket::sandbox {

// Removes `name`, a single component in `parent`, with all that is beneath it. Follows no symlink,
// copes with any depth and any modes, and succeeds if `name` is already gone.
Result<> RemoveTree(int parent, const std::string& name);

}  // namespace picket::sandbox
