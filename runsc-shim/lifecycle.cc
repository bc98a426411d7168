// The commands that change a container that exists.

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/strings.h"
#include "runsc-shim/channel.h"
#include "runsc-shim/commands.h"
#include "runsc-shim/hooks.h"
#include "runsc-shim/resources.h"
#include "sandbox/pipe.h"
#include "sandbox/pump.h"

namespace picket::oci {
namespace {

using sandbox::PollOne;

// For the monitor to record the gate's last events.
constexpr int kOrderlyEndMilliseconds = 2000;
constexpr int kForcedEndMilliseconds = 60'000;
constexpr size_t kMaxResources = size_t{1} << 20;

absl::Status Refuse(std::string_view action, Phase phase) {
  if (phase == Phase::kStopped) {
    return absl::FailedPreconditionError(Cat("cannot ", action, ": container not running"));
  }
  return absl::FailedPreconditionError(
      Cat("cannot ", action, " a container that is ", PhaseName(phase)));
}

absl::StatusOr<int> SignalNumber(const std::string& text) {
  if (int number = 0; absl::SimpleAtoi(text, &number) && number >= 0 && number < NSIG)
    return number;
  const std::string upper = absl::AsciiStrToUpper(text);
  const absl::string_view name = absl::StripPrefix(upper, "SIG");
  for (int number = 1; number < NSIG; ++number) {
    const char* known = sigabbrev_np(number);
    if (number >= SIGRTMIN ? name == Cat("RTMIN+", number - SIGRTMIN) : known && name == known) {
      return number;
    }
  }
  if (name == "IO") return SIGIO;
  if (name == "RTMIN") return SIGRTMIN;
  return absl::InvalidArgumentError(Cat("unknown signal \"", text, "\""));
}

// Returns once none of its processes is left.
absl::Status Kill(const Container& container) {
  const OwnedFd monitor = container.Monitor();
  if (!monitor.valid()) return absl::OkStatus();
  const Phase phase = container.phase();
  if (phase == Phase::kCreated || phase == Phase::kRunning) {
    absl::StatusOr<Client> client = Client::Connect(container);
    if (client.ok() && client->Signal(SIGKILL).ok() &&
        PollOne(monitor.get(), POLLIN, kOrderlyEndMilliseconds) != 0) {
      return absl::OkStatus();
    }
  }
  syscall(SYS_pidfd_send_signal, monitor.get(), SIGKILL, nullptr, 0);
  // With cgroup v1, a frozen task does not even die.
  if (const auto cgroup = container.Cgroup(); cgroup.ok()) (*cgroup)->Freeze(false).IgnoreError();
  if (PollOne(monitor.get(), POLLIN, kForcedEndMilliseconds) != 0) return absl::OkStatus();
  return absl::DeadlineExceededError("the container's processes do not end, even after SIGKILL");
}

// Once a container has ended, what stays in its cgroup is another's: one that was there first, or
// came later. Only a process of a killed `create` can still be on its way out.
bool IsAnothers(const sandbox::Cgroup& cgroup) {
  for (int waited = 0; waited < kOrderlyEndMilliseconds; waited += 10) {
    if (cgroup.Processes().value_or(std::vector<pid_t>()).empty()) return false;
    poll(nullptr, 0, 10);
  }
  return true;
}

// These run in the container, as its first process's user.
absl::Status RunStartHook(const Container& container, const Hook& hook) {
  constexpr std::string_view kWhat = "cannot run a hook";
  wire::Process process;
  process.set_like_first(true);
  process.add_arguments(hook.path);
  for (size_t i = 1; i < hook.arguments.size(); ++i) process.add_arguments(hook.arguments[i]);
  for (const std::string& variable : hook.environment) process.add_environment(variable);

  sandbox::Pipe input = TRY_STATUS(Explain(sandbox::MakePipe(), kWhat));
  sandbox::Pipe output = TRY_STATUS(Explain(sandbox::MakePipe(), kWhat));
  OwnedFd state = TRY_STATUS(Explain(MemoryFile(container.StateJson(Phase::kCreated)), kWhat));
  const OwnedFd words = TRY_STATUS(Explain(MemoryFile(""), kWhat));
  const auto feed =
      TRY_STATUS(Explain(sandbox::Pump::Start({std::move(state), std::move(input.writer)}), kWhat));
  const auto collect =
      TRY_STATUS(Explain(sandbox::Pump::Start({std::move(output.reader),
                                               TRY_STATUS(Explain(Duplicate(words.get()), kWhat))}),
                         kWhat));
  std::vector<OwnedFd> streams;
  streams.push_back(std::move(input.reader));
  streams.push_back(TRY_STATUS(Explain(Duplicate(output.writer.get()), kWhat)));
  streams.push_back(std::move(output.writer));

  Client client = TRY_STATUS(Client::Connect(container));
  if (const auto spawned = client.Spawn(process, std::move(streams)); !spawned.ok()) {
    return absl::AbortedError(Cat("hooks.startContainer: ", spawned.status().message()));
  }
  std::optional<int> status;
  if (PollOne(client.fd(), POLLIN, TimeoutOf(hook)) != 0) status = client.AwaitEnd();
  if (status) collect->Drain();
  collect->Stop();
  return HookOutcome("startContainer", hook, status, words.get());
}

// The specification has these go on after a failure.
void RunLateHooks(const Runtime& runtime, std::string_view kind, const std::vector<Hook>& hooks,
                  const Container& container, Phase phase) {
  for (const Hook& hook : hooks) {
    const absl::Status ran = RunHook(kind, hook, container.StateJson(phase));
    if (!ran.ok()) runtime.log.Warning(Cat(ran.message()));
  }
}

absl::StatusOr<sandbox::Resources> WantedResources(const UpdateCommand& command) {
  sandbox::Resources resources;
  if (const std::string& path = command.resources_file; !path.empty()) {
    const std::string name = "--resources " + path;
    const Result<std::string> text = path == "-" ? ReadAll(STDIN_FILENO, kMaxResources)
                                                 : ReadFileAt(AT_FDCWD, path, kMaxResources);
    resources = TRY_STATUS(ReadResources(TRY_STATUS(Explain(text, name)), name));
  }
  for (const auto& [flag, value] : command.flags) {
    if (!value.empty()) TRY_STATUS(SetResourceFlag(flag, value, resources));
  }
  return resources;
}

}  // namespace

absl::Status Start(const Runtime& runtime, const Container& container) {
  for (const Hook& hook : container.record().start_container) {
    absl::Status ran = RunStartHook(container, hook);
    if (ran.ok()) continue;
    TRY_STATUS(Kill(container));
    return ran;
  }
  TRY_STATUS(TRY_STATUS(Client::Connect(container)).Start());
  RunLateHooks(runtime, "poststart", container.record().poststart, container, Phase::kRunning);
  return absl::OkStatus();
}

absl::Status Destroy(const Runtime& runtime, Container& container) {
  TRY_STATUS(Kill(container));
  if (!container.record().cgroup.empty()) {
    const std::unique_ptr<sandbox::Cgroup> cgroup = TRY_STATUS(container.Cgroup());
    if (!IsAnothers(*cgroup)) TRY_STATUS(cgroup->Destroy());
  }
  TRY_STATUS(container.Remove());
  RunLateHooks(runtime, "poststop", container.record().poststop, container, Phase::kStopped);
  return absl::OkStatus();
}

absl::Status WritePidFile(const Attachment& attachment, pid_t pid) {
  if (attachment.pid_file.empty()) return absl::OkStatus();
  return Explain(ReplaceFile(AT_FDCWD, attachment.pid_file, Cat(pid)),
                 "--pid-file " + attachment.pid_file)
      .status();
}

absl::StatusOr<int> Execute(const Runtime& runtime, const StartCommand& command) {
  const Container container = TRY_STATUS(Container::Find(runtime.root, command.id, /*lock=*/true));
  if (const Phase phase = container.phase(); phase != Phase::kCreated)
    return Refuse("start", phase);
  TRY_STATUS(Start(runtime, container));
  return 0;
}

absl::StatusOr<int> Execute(const Runtime& runtime, const KillCommand& command) {
  const int number = TRY_STATUS(SignalNumber(command.signal));
  const Container container = TRY_STATUS(Container::Find(runtime.root, command.id));
  const Phase phase = container.phase();
  if (phase == Phase::kStopped && command.all) return 0;
  if (phase == Phase::kStopped) return Refuse("signal", phase);
  // One that has not started has no handler to wait for, and runc's would die of these too.
  const bool ends_it = phase == Phase::kCreated && (number == SIGTERM || number == SIGINT);
  if (number == SIGKILL || ends_it) {
    TRY_STATUS(Kill(container));
  } else if (number != 0) {
    TRY_STATUS(TRY_STATUS(Client::Connect(container)).Signal(number, command.all));
  }
  return 0;
}

absl::StatusOr<int> Execute(const Runtime& runtime, const DeleteCommand& command) {
  absl::StatusOr<Container> container = Container::Find(runtime.root, command.id, /*lock=*/true);
  if (command.force && absl::IsNotFound(container.status())) return 0;
  TRY_STATUS(container.status());
  const Phase phase = container->phase();
  if (!command.force && (phase == Phase::kRunning || phase == Phase::kPaused)) {
    return absl::FailedPreconditionError(Cat("cannot delete container ", command.id, ", which is ",
                                             PhaseName(phase), "; stop it or use --force"));
  }
  TRY_STATUS(Destroy(runtime, *container));
  return 0;
}

absl::StatusOr<int> Execute(const Runtime& runtime, const FreezeCommand& command) {
  const Container container = TRY_STATUS(Container::Find(runtime.root, command.id, /*lock=*/true));
  const Phase phase = container.phase();
  const bool may = command.frozen ? phase == Phase::kRunning || phase == Phase::kCreated
                                  : phase == Phase::kPaused;
  if (!may) return Refuse(command.frozen ? "pause" : "resume", phase);
  TRY_STATUS(TRY_STATUS(container.Cgroup())->Freeze(command.frozen));
  return 0;
}

absl::StatusOr<int> Execute(const Runtime& runtime, const UpdateCommand& command) {
  const sandbox::Resources resources = TRY_STATUS(WantedResources(command));
  const Container container = TRY_STATUS(Container::Find(runtime.root, command.id, /*lock=*/true));
  if (container.phase() == Phase::kStopped) return Refuse("update", Phase::kStopped);
  TRY_STATUS(TRY_STATUS(container.Cgroup())->Update(resources));
  return 0;
}

}  // namespace picket::oci
