// Starts `picket-sentry` as wire/launch.h lays down.
#pragma once

#include <array>
#include <string>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "sandbox/child.h"
#include "wire/control.pb.h"

namespace picket::sandbox {

// The sentry's ends of pipes that the monitor made. Those that the Spec has no use for are unset.
struct SentryPipes {
  OwnedFd diagnostics;
  OwnedFd trace;
  std::array<OwnedFd, 3> streams;
};

struct Sentry {
  Child process;
  OwnedFd control;
};

// Beside the running program.
absl::StatusOr<std::string> FindSentry();

// Fills in the Spec's host_identity. The sentry dies with the calling thread. It ignores SIGHUP,
// SIGINT and SIGQUIT if we do, as after `nohup` or a shell's `&`, and no other signal.
absl::StatusOr<Sentry> Launch(const std::string& program, wire::Spec spec, SentryPipes pipes);

}  // namespace picket::sandbox
