// Starts `picket-sentry` and `picket-gate`, as wire/launch.h and wire/gate_launch.h lay down.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "sandbox/child.h"
#include "wire/control.pb.h"
#include "wire/gate_control.pb.h"

namespace picket::sandbox {

// The sentry's ends of pipes that the monitor made. Those that the Spec has no use for are unset.
struct SentryPipes {
  OwnedFd diagnostics;
  OwnedFd trace;
  std::array<OwnedFd, 3> streams;
  OwnedFd gate;
};

// The same for the gate.
struct GatePipes {
  OwnedFd diagnostics;
  OwnedFd sentry;
  std::vector<OwnedFd> listeners;
};

struct Launched {
  Child process;
  OwnedFd control;
};

// Beside the running program.
absl::StatusOr<std::string> FindSentry();
absl::StatusOr<std::string> FindGate();

// Fills in the Spec's host_identity, keeping a guest_uid that has been chosen. The sentry dies with
// the calling thread. It ignores SIGHUP, SIGINT and SIGQUIT if we do, as after `nohup` or a shell's
// `&`, and no other signal.
absl::StatusOr<Launched> Launch(const std::string& program, wire::Spec spec, SentryPipes pipes);
// The same for the gate, filling in the spec's uid and gid.
absl::StatusOr<Launched> LaunchGate(const std::string& program, wire::GateSpec spec,
                                    GatePipes pipes);

}  // namespace picket::sandbox
