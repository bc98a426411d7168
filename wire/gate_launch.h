// How the monitor starts `picket-gate`, which lies beside `picket`.
//
// The gate starts as the sentry does (launch.h), with the same id maps, except that it stays in the
// host's network namespace. It holds only the descriptors below, with /dev/null on 0 and 1 and a
// pipe to the monitor on 2, where it says why if it fails. It confines itself and sends
// `GateReport.ready` before it reads from the sentry.
//
// When the sentry's socket closes, the gate passes on what the guest had already written (for
// kGateDrainSeconds at most, or until `GateCommand.hurry`), reports every connection that is still
// open, and exits with 0. So the monitor closes its own copies of that socket, and reads reports to
// their end. Any other exit is a failure, and the sandbox must end.
#pragma once

#include <cstddef>
#include <string_view>

namespace picket::wire {

// SOCK_SEQPACKET: GateCommand in, GateReport out (gate_control.proto). The gate waits while it is
// full, and exits if it is closed.
inline constexpr int kGateControlFd = 3;
// A file that holds the GateSpec, read from offset 0.
inline constexpr int kGateSpecFd = 4;
// SOCK_SEQPACKET: GateRequest in, GateReply out (gate.proto). The other end is the sentry's
// kGateFd.
inline constexpr int kGateSentryFd = 5;
// From here on, a listening TCP socket for each of GateSpec.published_ports.
inline constexpr int kGateFirstListenerFd = 6;

inline constexpr int kGateDrainSeconds = 30;
// The `error` of a stream that was still draining when that time was up.
inline constexpr std::string_view kUnsentError = "the sandbox ended with data unsent";

// On either socket, either way.
inline constexpr size_t kMaxGateMessage = size_t{16} * 1024;
// Of the path of the program that a request names, which is kept while a connection lasts.
inline constexpr size_t kMaxProgram = 1024;

}  // namespace picket::wire
