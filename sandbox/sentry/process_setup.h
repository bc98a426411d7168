// From a wire::Process to a task whose loader will start it. All of this needs the kernel's lock.
#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "platform/call.h"
#include "wire/process.pb.h"

namespace picket::sentry {
class Kernel;
}

namespace picket::sandbox {

struct GuestTerminal {
  OwnedFd master;
  OwnedFd peer;
};

Result<GuestTerminal> OpenTerminal(int devpts);

// For `picket run`: process 1, which already has its streams, is to run the command as its child.
// `terminal` is unset if there is none. Reports a command that cannot be run, and ends the sentry.
absl::Status SetUpInit(sentry::Kernel& kernel, platform::Tid tid, const wire::Process& process,
                       const GuestTerminal& terminal, int terminal_fd);

struct ProcessRequest {
  wire::Process process;
  std::vector<OwnedFd> descriptors;  // As Command.next_descriptor gave them.
};

// For a container: `tid`, which has no descriptor, is to become the process. Returns the master of
// its terminal, if it has one. The task is added even if this fails. Errors are in runc's words,
// from which engines derive exit statuses.
absl::StatusOr<OwnedFd> SetUpLauncher(sentry::Kernel& kernel, platform::Tid tid,
                                      ProcessRequest request, int devpts);

// For a sandbox that stays up: its process 1, which runs nothing, and each of its commands, which
// are as for SetUpLauncher but with `picket run`'s rights and errors.
void SetUpKeeper(sentry::Kernel& kernel, platform::Tid tid, const wire::Process& process);
absl::StatusOr<OwnedFd> SetUpCommand(sentry::Kernel& kernel, platform::Tid tid,
                                     ProcessRequest request, int devpts);

}  // namespace picket::sandbox
