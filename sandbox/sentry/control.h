// The sentry's end of the control socket. See wire/control.proto.
#pragma once

#include "absl/status/status.h"
#include "base/fd.h"
#include "base/result.h"
#include "wire/control.pb.h"

namespace picket::sentry {
class Kernel;
}

namespace picket::sandbox {

// Reports that the sandbox is ready, and returns once the monitor says to start.
Result<> AwaitStart(int terminal_master);

struct ReceivedCommand {
  wire::Command command;
  OwnedFd fd;
};

// If the monitor has gone, so does the sentry.
ReceivedCommand ReceiveCommand();
// Carries out the next command of `picket run`'s monitor.
void ServeCommand(sentry::Kernel& kernel);

// Waits for room. Ends the sentry if the monitor cannot be told: nothing may go unrecorded.
void ReportEvents(const std::string& batch);
void ReportQuestion(const std::string& question);
void ReportStopped(int signal);
// kNotFound and kPermissionDenied are about the command itself.
void ReportSpawned(uint64_t process, const absl::Status& status, pid_t pid = 0,
                   int terminal_master = -1);
void ReportPaused();
void ReportEnded(uint64_t process, int wait_status);

wire::Report::Failed::Cause CauseOf(const absl::Status& status);

// These end the sentry, and with it the guest. ReportExit needs the kernel's lock.
[[noreturn]] void ReportExit(sentry::Kernel& kernel, int wait_status);
[[noreturn]] void ReportFailure(wire::Report::Failed::Cause cause, const absl::Status& status);

}  // namespace picket::sandbox
