// The two things that a patch needs from libgit2. The library is loaded at first use, because it
// and the TLS and SSH libraries behind it would slow every start of `picket`. No repository is
// opened, so no configuration or attribute applies.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace picket::fs::changes {

// The hunks of a unified diff, each from its "@@" line on.
absl::StatusOr<std::string> TextHunks(std::string_view before, std::string_view after);

// Git's name for the content of a regular file, in hexadecimal. Reads it piece by piece.
absl::StatusOr<std::string> BlobId(int fd);

}  // namespace picket::fs::changes
