// How the monitor starts `picket-sentry`.
//
// The sentry starts with no arguments and no environment, as process 1 of new user, PID, mount,
// network, IPC, UTS and cgroup namespaces, in a session of its own, as user and group 0 there. It
// holds only the descriptors below, with /dev/null on 0 and 1 and a pipe to the monitor on 2.
// It then sends `Report.ready`, and the guest runs once the monitor answers `Command.start`.
//
// A container's sentry has no streams, and sends no `ready`: its first report answers the
// `Command.spawn` of the first process.
//
// Under Landlock there are no new namespaces, and it has an argument (containment.h). The
// monitor's child is then the sentry's keeper, which ends the sandbox at SIGTERM, and ends as the
// sentry did once no guest is left.
#pragma once

#include <cstddef>

namespace picket::wire {

// SOCK_SEQPACKET: Command in, Report out.
inline constexpr int kControlFd = 3;
// A file that holds the Spec, read from offset 0.
inline constexpr int kSpecFd = 4;
// A pipe for the lines of `--trace`, if Spec.trace is set.
inline constexpr int kTraceFd = 5;
// 6, 7 and 8: pipes for the guest's standard streams, but for those in Spec.terminal_streams.
inline constexpr int kFirstStreamFd = 6;
// SOCK_SEQPACKET to the gate (gate.proto), if Spec.gate is set.
inline constexpr int kGateFd = 9;

inline constexpr size_t kMaxControlMessage = size_t{64} * 1024;
// Where a sandbox that stays up has `picket-helper`. The guest can change nothing on the way.
inline constexpr const char* kHelperFolder = "/dev/picket";
inline constexpr const char* kHelperPath = "/dev/picket/helper";
// See approvals.proto.
inline constexpr size_t kMaxQuestions = 32;

}  // namespace picket::wire
