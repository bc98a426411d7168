// The sentry's end of the control socket. See wire/control.proto.
#pragma once

#include "absl/status/status.h"
#include "base/result.h"
#include "wire/control.pb.h"

namespace picket::sentry {
class Kernel;
}

namespace picket::sandbox {

// Reports that the sandbox is ready, and returns once the monitor says to start.
Result<> AwaitStart(int terminal_master);

// Carries out the monitor's next command. If the monitor has gone, so does the sentry.
void ServeCommand(sentry::Kernel& kernel);

void ReportStopped(int signal);

// These end the sentry, and with it the guest. ReportExit needs the kernel's lock.
[[noreturn]] void ReportExit(sentry::Kernel& kernel, int wait_status);
[[noreturn]] void ReportFailure(wire::Report::Failed::Cause cause, const absl::Status& status);

}  // namespace picket::sandbox
