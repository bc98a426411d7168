// The body of a "GIT binary patch". libgit2 would hold both files, and the result, in memory.
#pragma once

#include "absl/status/status.h"
#include "fs/changes/patch.h"

namespace picket::fs::changes {

// A "literal" hunk: the whole of a regular file, deflated, in git's base 85.
absl::Status WriteBinaryHunk(int fd, PatchSink sink);

}  // namespace picket::fs::changes
