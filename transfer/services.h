// The jobs of `picket-helper` that last until they are cancelled.
#pragma once

#include <cstdint>
#include <string>

#include "transfer/entries.h"

namespace picket::transfer {

// Writes an entry without an event once it is watching, and then one for each change.
absl::Status WatchFolder(const std::string& path, bool recursive, const Sink& sink);

// Joins the standard streams to a port of the loopback. Writes one byte once it is connected.
absl::Status JoinPort(uint16_t port);

}  // namespace picket::transfer
