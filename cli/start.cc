#include "cli/start.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "absl/strings/numbers.h"
#include "base/exit_status.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "cli/output.h"
#include "cli/prepared_run.h"
#include "sandbox/pipe.h"
#include "server/mcp/mcp.h"

namespace picket::cli {
namespace {

struct Detachment {
  bool ends_with_caller = false;
  bool keeps_errors = false;  // Else its later messages go to the sandbox's file.
};

struct Started {
  std::string name;
  pid_t monitor = 0;
};

// A caller that waits for a pipe of its own to end must not wait for the sandbox.
std::vector<OwnedFd> AdoptInherited() {
  std::vector<OwnedFd> inherited;
  const Result<OwnedFd> folder = OpenAt(AT_FDCWD, "/proc/self/fd", O_PATH);
  const Result<std::vector<DirectoryEntry>> entries =
      folder.ok() ? ListDirectory(folder->get()) : folder.error();
  if (!entries.ok()) return inherited;
  for (const DirectoryEntry& entry : *entries) {
    int fd = 0;
    // All of our own are closed on exec.
    if (absl::SimpleAtoi(entry.name, &fd) && fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0) {
      inherited.emplace_back(fd);
    }
  }
  return inherited;
}

int BeMonitor(const RunOptions& options, Detachment how, OwnedFd ready) {
  setsid();
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) signal(number, SIG_DFL);
  std::vector<OwnedFd> inherited = AdoptInherited();  // The policy may be one of them.
  PreparedRun run;
  if (const absl::Status prepared = run.Prepare(options); !prepared.ok()) {
    LogError(Cat(prepared.message()));
    return kExitFailed;
  }
  return run.Stay({[&](const std::string& name, int messages) {
                     inherited.clear();
                     if (const Result<OwnedFd> null = OpenAt(AT_FDCWD, "/dev/null", O_RDWR);
                         null.ok()) {
                       for (const int stream : {STDIN_FILENO, STDOUT_FILENO})
                         dup2(null->get(), stream);
                     }
                     if (!how.keeps_errors) dup2(messages, STDERR_FILENO);
                     WriteAll(std::exchange(ready, {}).get(), name).IgnoreError();
                   },
                   !how.ends_with_caller});
}

// Nothing if it failed, and has said why.
absl::StatusOr<std::optional<Started>> StartMonitor(const RunOptions& options, Detachment how) {
  constexpr std::string_view kWhat = "cannot start the sandbox's monitor";
  if (options.config.containment == sandbox::Containment::kLandlock) {
    return absl::FailedPreconditionError(
        "--containment landlock cannot keep a sandbox up: use `picket run --name` for each "
        "command");
  }
  if (options.trace == "-") {
    return absl::InvalidArgumentError("--trace needs a file for a sandbox that stays up");
  }
  sandbox::Pipe ready = TRY_STATUS(Explain(sandbox::MakePipe(), kWhat));
  const pid_t caller = getpid();
  const pid_t monitor = TRY_STATUS(Explain(Checked(fork()), kWhat));
  if (monitor == 0) {
    ready.reader = OwnedFd();
    if (how.ends_with_caller && (prctl(PR_SET_PDEATHSIG, SIGTERM) != 0 || getppid() != caller)) {
      _exit(kExitFailed);
    }
    _exit(BeMonitor(options, how, std::move(ready.writer)));
  }
  ready.writer = OwnedFd();
  std::string name = TRY_STATUS(Explain(ReadAll(ready.reader.get(), PATH_MAX), kWhat));
  if (!name.empty()) return Started{std::move(name), monitor};
  int status = 0;
  if (waitpid(monitor, &status, 0) == monitor && WIFSIGNALED(status)) {
    return absl::InternalError("the sandbox's monitor was killed as it started");
  }
  return std::nullopt;
}

RunOptions AsLastRun(const std::string& name, const sandbox::Metadata& metadata) {
  const sandbox::Setup& setup = metadata.setup;
  RunOptions options{.mode = setup.mode, .workspace = {{metadata.workspace, setup.workspace}}};
  options.config = {
      .name = name, .user = setup.user, .anonymous = setup.anonymous, .network = {.closed = true}};
  if (!setup.policy_file.empty()) options.policy_file = setup.policy_file;
  if (!metadata.snapshot.empty()) {
    options.from = metadata.snapshot;
  } else if (!metadata.rootfs.empty()) {
    options.config.rootfs = metadata.rootfs;
  }
  return options;
}

}  // namespace

absl::StatusOr<int> Execute(const StartOptions& options) {
  const std::optional<Started> started = TRY_STATUS(StartMonitor(options.run, {}));
  if (!started) return kExitFailed;
  TRY_STATUS(Print(started->name + '\n'));
  return 0;
}

absl::StatusOr<int> Execute(const McpOptions& options) {
  const std::optional<Started> started =
      TRY_STATUS(StartMonitor(options.run, {.ends_with_caller = true, .keeps_errors = true}));
  if (!started) return kExitFailed;
  const Visit visit({TRY_STATUS(sandbox::Store::Open()).path(), started->name}, started->monitor);
  LogInfo(Cat("serving MCP on standard input and output, in the sandbox ", started->name));
  TRY_STATUS(server::ServeMcp(visit.address()));
  return 0;
}

absl::StatusOr<Visit> Visit::Begin(const sandbox::Store& store, const std::string& name) {
  signal(SIGPIPE, SIG_IGN);
  const sandbox::Address address{store.path(), name};
  const sandbox::Metadata metadata = TRY_STATUS(store.ReadMetadata(name));
  const std::string folder = Cat(sandbox::Store::SandboxesPath(store.path()), "/", name);
  OwnedFd turn = TRY_STATUS(Explain(OpenAt(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY), folder));
  TRY_STATUS(Explain(Succeeded(flock(turn.get(), LOCK_EX)), folder));
  absl::Status up = Ask(address, &wire::Call::set_status).status();
  if (up.ok()) return Visit(address, 0);
  if (!absl::IsUnavailable(up)) return up;
  // Starting it would discard its files.
  if (metadata.ephemeral)
    return absl::FailedPreconditionError(Cat("sandbox ", name, " is ephemeral, and not up"));
  const std::optional<Started> started =
      TRY_STATUS(StartMonitor(AsLastRun(name, metadata), {.ends_with_caller = true}));
  for (const std::string& secret : metadata.secrets) {
    if (getenv(secret.c_str()) == nullptr)
      LogWarning(Cat(secret, " is not set here, so its value cannot be masked in the files"));
  }
  if (started) return Visit(address, started->monitor, std::move(turn));
  return absl::FailedPreconditionError(
      Cat("cannot reach the files of sandbox ", name,
          "; if its options have changed, first `picket start` it"));
}

Visit::~Visit() {
  if (monitor_ == 0) return;
  kill(monitor_, SIGTERM);
  TEMP_FAILURE_RETRY(waitpid(monitor_, nullptr, 0));
}

}  // namespace picket::cli
