// The texts of /proc/net and /proc/sys/net.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "netstack/info/interfaces.h"
#include "netstack/info/sockets.h"

namespace picket::netstack::info {

// What /proc/sys/net promises, and the socket table must therefore keep to.
inline constexpr int kMaxBacklog = 4096;
inline constexpr uint16_t kFirstEphemeralPort = 32768;
inline constexpr uint16_t kLastEphemeralPort = 60999;

struct ProcNetFile {
  std::string_view name;  // Under /proc/net.
  std::string (*text)(const Network& network, const SocketLister& sockets);
};

std::span<const ProcNetFile> ProcNetFiles();

// Paths under /proc/sys/net, with their texts.
std::vector<std::pair<std::string, std::string>> NetSettings();

}  // namespace picket::netstack::info
