// `exec`. Whoever holds the connection to the monitor stands for the new process: this command, or
// with --detach a proxy that it leaves behind, whose pid is the one in the pid file.

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/strings.h"
#include "runsc-shim/channel.h"
#include "runsc-shim/commands.h"
#include "runsc-shim/forwarding.h"
#include "runsc-shim/streams.h"

namespace picket::oci {
namespace {

constexpr size_t kMaxProcessFile = size_t{16} << 20;

absl::Status SetUser(const std::string& text, wire::Process& process) {
  const std::vector<std::string> ids = absl::StrSplit(text, ':');
  uint32_t uid = 0;
  uint32_t gid = process.gid();
  if (ids.size() > 2 || !absl::SimpleAtoi(ids[0], &uid) ||
      (ids.size() == 2 && !absl::SimpleAtoi(ids[1], &gid))) {
    return absl::InvalidArgumentError(Cat("--user ", text, ": expected UID[:GID], in numbers"));
  }
  process.set_uid(uid);
  process.set_gid(gid);
  return absl::OkStatus();
}

absl::Status AddCapability(const std::string& name, wire::Process& process) {
  const std::optional<int> number = CapabilityNumber(name);
  if (!number) return absl::InvalidArgumentError(Cat("--cap ", name, ": no such capability"));
  const uint64_t bit = uint64_t{1} << *number;
  wire::Process::Capabilities& sets = *process.mutable_capabilities();
  sets.set_bounding(sets.bounding() | bit);
  sets.set_effective(sets.effective() | bit);
  sets.set_permitted(sets.permitted() | bit);
  sets.set_ambient(sets.ambient() | bit);
  return absl::OkStatus();
}

absl::Status SetVariable(const std::string& variable, wire::Process& process) {
  const size_t equals = variable.find('=');
  if (equals == 0 || equals == std::string::npos) {
    return absl::InvalidArgumentError(Cat("--env ", variable, ": expected NAME=VALUE"));
  }
  for (std::string& old : *process.mutable_environment()) {
    if (!old.starts_with(variable.substr(0, equals + 1))) continue;
    old = variable;
    return absl::OkStatus();
  }
  process.add_environment(variable);
  return absl::OkStatus();
}

absl::StatusOr<ProcessConfig> ProcessOfFlags(const ExecCommand& command, const Record& record) {
  if (command.arguments.empty()) return absl::InvalidArgumentError("exec needs a command");
  ProcessConfig config = TRY_STATUS(LoadFirstProcess(record.bundle));
  wire::Process& process = config.process;
  process.mutable_arguments()->Assign(command.arguments.begin(), command.arguments.end());
  process.set_terminal(command.terminal);
  if (command.no_new_privileges) process.set_no_new_privileges(true);
  if (!command.directory.empty()) process.set_working_directory(command.directory);
  if (!command.user.empty()) TRY_STATUS(SetUser(command.user, process));
  for (const uint32_t group : command.groups) process.add_groups(group);
  for (const std::string& name : command.capabilities) TRY_STATUS(AddCapability(name, process));
  for (const std::string& text : command.environment) TRY_STATUS(SetVariable(text, process));
  return config;
}

absl::StatusOr<ProcessConfig> WantedProcess(const ExecCommand& command, const Record& record) {
  const std::string& path = command.process_file;
  if (path.empty()) return ProcessOfFlags(command, record);
  ProcessConfig config = TRY_STATUS(ReadProcess(
      TRY_STATUS(Explain(ReadFileAt(AT_FDCWD, path, kMaxProcessFile), "--process " + path)), path));
  if (command.terminal) config.process.set_terminal(true);
  if (config.oom_score_adjustment &&
      config.oom_score_adjustment != record.oom_score_adjustment.value_or(0)) {
    return absl::InvalidArgumentError(
        Cat(path, ": oomScoreAdj: a process cannot have another than its container's"));
  }
  return config;
}

// Calls `on_spawned` once the process exists.
absl::StatusOr<int> StandFor(const Container& container, const ProcessConfig& config,
                             const Attachment& attachment,
                             absl::FunctionRef<absl::Status()> on_spawned) {
  const AllSignals signals = TRY_STATUS(AllSignals::Capture());
  Streams streams;
  std::vector<OwnedFd> descriptors =
      TRY_STATUS(streams.Offer(config.process, attachment.preserved_descriptors));
  Client client = TRY_STATUS(Client::Connect(container));
  OwnedFd master = TRY_STATUS(client.Spawn(config.process, std::move(descriptors)));
  if (config.process.terminal()) TRY_STATUS(PrepareTerminal(master, config));
  if (!attachment.console_socket.empty()) {
    TRY_STATUS(SendToConsoleSocket(attachment.console_socket, master));
  }
  if (attachment.detach || !config.process.terminal()) master = {};
  if (attachment.detach) TRY_STATUS(ReleaseStandardStreams(config.process));
  TRY_STATUS(WritePidFile(attachment, getpid()));
  TRY_STATUS(on_spawned());

  // If the monitor has gone, the wait ends.
  TRY_STATUS(Attend(signals, client.fd(), std::move(master),
                    [&client](int number) { client.Signal(number).IgnoreError(); }));
  const int wait_status = client.AwaitEnd();
  streams.Drain();
  return ExitStatus(wait_status);
}

absl::Status LeaveProxy(const Container& container, const ProcessConfig& config,
                        const Attachment& attachment) {
  constexpr std::string_view kWhat = "cannot start a process in the container";
  SocketPair channel = TRY_STATUS(Explain(MakeMessagePair(), kWhat));
  if (TRY_STATUS(Explain(Checked(fork()), kWhat)) != 0) {
    channel.theirs = {};
    return AwaitOutcome(channel.ours.get(), "the process's proxy").status();
  }
  channel.ours = {};
  setsid();
  prctl(PR_SET_NAME, "picket-exec");
  const absl::StatusOr<int> exit_status = StandFor(container, config, attachment, [&] {
    TRY_STATUS(Explain(Succeeded(chdir("/")), kWhat));
    SendOutcome(std::exchange(channel.theirs, {}).get(), absl::OkStatus());
    return absl::OkStatus();
  });
  if (!exit_status.ok()) SendOutcome(channel.theirs.get(), exit_status.status());
  _exit(exit_status.value_or(1));
}

}  // namespace

absl::StatusOr<int> Execute(const Runtime& runtime, const ExecCommand& command) {
  const Attachment& attachment = command.attachment;
  const Container container = TRY_STATUS(Container::Find(runtime.root, command.id));
  const Phase phase = container.phase();
  if (phase == Phase::kStopped || phase == Phase::kCreating ||
      (phase == Phase::kPaused && !command.ignore_paused)) {
    return absl::FailedPreconditionError(Cat("cannot exec in a ", PhaseName(phase), " container"));
  }
  const ProcessConfig config = TRY_STATUS(WantedProcess(command, container.record()));
  for (const std::string& warning : config.warnings) runtime.log.Warning(warning);
  TRY_STATUS(
      CheckTerminalChoice(config.process.terminal(), attachment.detach, attachment.console_socket));
  if (!attachment.detach) return StandFor(container, config, attachment, absl::OkStatus);
  TRY_STATUS(LeaveProxy(container, config, attachment));
  return 0;
}

}  // namespace picket::oci
