// Turns a command into one that runs it under a peer.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "bench/command.h"
#include "bench/peers.h"

namespace picket::bench {

// Every sandbox shows the host's programs read-only, the command's folder at its own path, and a
// private /tmp and loopback. None has the host's network. `home` is a folder for the peer's own
// files. Given `port`, the command is told how to reach it on the host's loopback.
absl::StatusOr<Command> Under(const Peer& peer, Command command, const std::string& home,
                              std::optional<uint16_t> port);

// Whether Under takes a port for this peer.
bool ReachesTheHost(const Peer& peer);

}  // namespace picket::bench
