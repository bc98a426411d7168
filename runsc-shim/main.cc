// picket-oci.

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "base/status.h"
#include "base/strings.h"
#include "runsc-shim/command_line.h"

namespace picket::oci {
namespace {

// As runc's.
constexpr int kExitFailed = 1;
constexpr int kExitExecFailed = 255;

int PreservedDescriptors(const absl::StatusOr<Command>& command) {
  if (!command.ok()) return 0;
  return std::visit(
      [](const auto& options) {
        if constexpr (requires { options.attachment; }) {
          return options.attachment.preserved_descriptors;
        }
        return 0;
      },
      *command);
}

// Before we open anything, so that no file of ours can pass for one of the container's.
absl::Status SettleDescriptors(int preserved) {
  for (int number = 0; number < 3 + preserved; ++number) {
    if (fcntl(number, F_GETFD) >= 0) continue;
    if (number >= 3) return ErrnoStatus(LastErrno(), Cat("--preserve-fds: descriptor ", number));
    TRY_STATUS(Explain(Checked(open("/dev/null", O_RDWR)), "cannot open /dev/null"));
  }
  close_range(3 + preserved, ~0U, 0);  // Engines pass on unrelated ones.
  return absl::OkStatus();
}

absl::StatusOr<int> Main(CommandLine& line) {
  signal(SIGCHLD, SIG_DFL);
  const absl::Status settled = SettleDescriptors(PreservedDescriptors(line.command));
  line.runtime.log = TRY_STATUS(EngineLog::Open(line.log_path, line.log_format == "json"));
  TRY_STATUS(settled);
  TRY_STATUS(line.command.status());
  return std::visit([&line](const auto& command) { return Execute(line.runtime, command); },
                    *line.command);
}

}  // namespace
}  // namespace picket::oci

int main(int argc, char** argv) {
  namespace oci = picket::oci;
  oci::CommandLine line = oci::ParseCommandLine({argv + 1, argv + argc});
  const absl::StatusOr<int> exit_status = oci::Main(line);
  if (exit_status.ok()) return *exit_status;
  line.runtime.log.Error(picket::Cat(exit_status.status().message()));
  const bool exec = line.command.ok() && std::holds_alternative<oci::ExecCommand>(*line.command);
  return exec ? oci::kExitExecFailed : oci::kExitFailed;
}
