// containerd-shim-picket-v1: containerd's runtime "io.containerd.picket.v1".
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <span>
#include <string>

#include "base/fd.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "runsc-shim/shim/actions.h"

namespace picket::shim {
namespace {

constexpr const char* kUsage =
    "containerd runs this program: -namespace NAME -id ID [-bundle DIR] start|delete; -info; -v";

struct CommandLine {
  std::map<std::string, std::string> flags;
  std::string action;
};

// As Go reads them: one dash or two, and the value after "=" or as the next word. Later releases of
// containerd may pass flags that we do not know.
absl::StatusOr<CommandLine> Parse(std::span<char*> words) {
  CommandLine line;
  for (size_t at = 0; at < words.size(); ++at) {
    const std::string word = words[at];
    if (!word.starts_with('-')) {
      line.action = word;
      break;
    }
    const std::string flag = word.substr(word.starts_with("--") ? 2 : 1);
    if (const size_t equals = flag.find('='); equals != std::string::npos) {
      line.flags[flag.substr(0, equals)] = flag.substr(equals + 1);
    } else if (flag == "debug" || flag == "info" || flag == "v" || flag == "version") {
      line.flags[flag] = "true";
    } else if (++at < words.size()) {
      line.flags[flag] = words[at];
    } else {
      return absl::InvalidArgumentError(kUsage);
    }
  }
  return line;
}

absl::StatusOr<Invocation> ReadInvocation(CommandLine& line) {
  Invocation invocation{.name_space = line.flags["namespace"], .id = line.flags["id"]};
  if (invocation.name_space.empty() || invocation.id.empty()) {
    return absl::InvalidArgumentError(kUsage);
  }
  std::error_code error;
  invocation.bundle =
      std::filesystem::absolute(line.flags.contains("bundle") ? line.flags["bundle"] : ".", error);
  if (error) return ErrnoStatus(Errno{error.value()}, "cannot find the bundle");
  const char* variable = std::getenv("TTRPC_ADDRESS");
  const std::string address = variable == nullptr ? "" : variable;
  invocation.events_socket = address.starts_with("unix://") ? address.substr(7) : address;
  return invocation;
}

absl::StatusOr<std::string> Act(CommandLine line) {
  if (line.flags.contains("v") || line.flags.contains("version")) return VersionText();
  if (line.flags.contains("info")) return RuntimeInfo();
  if (line.action == "start") return StartShim(TRY_STATUS(ReadInvocation(line)));
  if (line.action == "delete") return CleanUp(TRY_STATUS(ReadInvocation(line)));
  return absl::InvalidArgumentError(kUsage);
}

absl::Status Main(std::span<char*> words) {
  close_range(3, ~0U, 0);  // A shim lives long, and must not hold what its caller let slip.
  const std::string output = TRY_STATUS(Act(TRY_STATUS(Parse(words))));
  return Explain(WriteAll(STDOUT_FILENO, output), "cannot write to standard output").status();
}

}  // namespace
}  // namespace picket::shim

int main(int argc, char** argv) {
  const absl::Status status = picket::shim::Main({argv + 1, argv + argc});
  if (status.ok()) return 0;
  picket::LogError(picket::Cat(status.message()));
  return 1;
}
