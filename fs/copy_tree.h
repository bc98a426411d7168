// Copying a directory's contents from one file system of the view to another.
#pragma once

#include "fs/node.h"

namespace picket::fs {

// With owners and modes. `to` is empty. Mounts, devices and sockets are left out.
Result<> CopyTree(const NodePtr& from, const NodePtr& to);

}  // namespace picket::fs
