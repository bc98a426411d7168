// Opening files in the view.
#pragma once

#include <string_view>

#include "fs/node.h"
#include "fs/walk.h"

namespace picket::fs {

// Returns the flags that count, or EINVAL for a combination that Linux refuses.
Result<int> CheckOpenFlags(int flags);

// As open(2) does, with checked flags and the umask already taken from `mode`. Never blocks, so the
// descriptor is:
//  - none for a directory or with O_PATH: the guest may hold neither;
//  - for a FIFO, an O_PATH handle to be reopened, which can wait;
//  - otherwise the host's own, with the access asked for.
Result<OpenNode> Open(const Caller& caller, const NodePtr& start, std::string_view path, int flags,
                      mode_t mode);

// The same, for a file that is already found.
Result<OpenNode> OpenExisting(const Caller& caller, NodePtr node, int flags);

// The flags that belong to the host's description of an open file.
int DescriptionFlags(int flags);

}  // namespace picket::fs
