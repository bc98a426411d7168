// The Model Context Protocol on standard input and output: JSON-RPC, a message on each line.
#pragma once

#include "absl/status/status.h"
#include "sandbox/resident/link.h"

namespace picket::server {

// Offers the tools of tools.h on a sandbox that is up. Returns when the input ends.
absl::Status ServeMcp(const sandbox::Address& address);

}  // namespace picket::server
