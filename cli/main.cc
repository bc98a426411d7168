#include <fcntl.h>
#include <unistd.h>

#include <string>
#include <variant>

#include "base/exit_status.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "cli/command_line.h"

namespace picket::cli {
namespace {

// If a standard stream were left closed, the next file that we opened would take its number and
// receive the guest's output. Its stand-in is open the wrong way, so using it still gives EBADF.
absl::Status ReserveStandardStreams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) >= 0) continue;
    const int flags = stream == STDIN_FILENO ? O_WRONLY : O_RDONLY;
    TRY_STATUS(Explain(Checked(open("/dev/null", flags)), "cannot open /dev/null"));
  }
  return absl::OkStatus();
}

absl::StatusOr<int> Main(int argc, char** argv) {
  TRY_STATUS(ReserveStandardStreams());
  const Command command = TRY_STATUS(ParseCommandLine({argv + 1, argv + argc}));
  return std::visit([](const auto& options) { return Execute(options); }, command);
}

}  // namespace
}  // namespace picket::cli

int main(int argc, char** argv) {
  const absl::StatusOr<int> exit_status = picket::cli::Main(argc, argv);
  if (exit_status.ok()) return *exit_status;
  picket::LogError(picket::Cat(exit_status.status().message()));
  return picket::kExitFailed;
}
