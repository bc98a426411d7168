// How the gate shares an Ethernet interface with the kernel, on the `packet` uplink.
//
// The interface keeps its addresses, so others in the namespace, such as an engine's name server,
// go on using it. The monitor attaches a classifier to it (sandbox/uplink/), which reads a table of
// one byte for each port. A frame for a port that is marked there goes to the gate's packet socket,
// and the kernel's IP never sees it. The gate maps the table, so it needs no privilege to mark one.
#pragma once

#include <cstddef>
#include <cstdint>

namespace picket::wire {

inline constexpr size_t kPortTableSize = 65536;

inline constexpr uint8_t kTcpMark = 1;
inline constexpr uint8_t kUdpMark = 2;
inline constexpr uint8_t kEchoMark = 4;  // Replies with this identifier.
// A TCP segment for this port on the loopback is dropped, and makes the doorbell readable. Somebody
// has joined the namespace, and will ask again.
inline constexpr uint8_t kDoorbellMark = 8;
// At port 0: the gate answers echo requests.
inline constexpr uint8_t kAnswerMark = 16;

}  // namespace picket::wire
