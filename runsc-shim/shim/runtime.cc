#include "runsc-shim/shim/runtime.h"

#include <fcntl.h>
#include <unistd.h>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "runsc-shim/shim/documents.h"
#include "runsc-shim/shim/host.h"

namespace picket::shim {
namespace {

constexpr const char* kDefaultRoot = "/run/containerd/picket";
constexpr const char* kFirstPidFile = "/init.pid";
constexpr const char* kContainerLog = "/log.json";
constexpr size_t kMaxOutput = 16 << 20;

absl::StatusOr<Program> RuntimeProgram() {
  // After an upgrade the link ends in " (deleted)", but its folder is still right.
  const std::string self =
      TRY_STATUS(Explain(ReadLinkAt(AT_FDCWD, "/proc/self/exe"), "cannot find the shim's folder"));
  Program program{.arguments = {self.substr(0, self.rfind('/')) + "/picket-oci"}};
  for (char** variable = environ; *variable != nullptr; ++variable) {
    // That socket is containerd's, and the runtime would take it to be the container's.
    if (std::string_view(*variable).starts_with("NOTIFY_SOCKET=")) continue;
    program.environment.emplace_back(*variable);
  }
  return program;
}

absl::StatusOr<int> RunToEnd(Reaper& reaper, const Program& program) {
  const std::shared_ptr<Child> child = TRY_STATUS(reaper.Spawn(program));
  child->AwaitExit();
  return child->exit().status;
}

absl::StatusOr<OwnedFd> InMemory(std::string_view content) {
  return Explain(MemoryFile(content), "cannot make a file in memory");
}

absl::StatusOr<std::string> ReadBack(const OwnedFd& file) {
  lseek(file.get(), 0, SEEK_SET);
  return Explain(ReadAll(file.get(), kMaxOutput), "cannot read the runtime's output");
}

std::vector<std::string> Logged(const std::string& path, std::string_view level) {
  const Result<std::string> text = ReadFile(path, kMaxOutput);
  std::vector<std::string> messages;
  for (const LogEntry& entry : ParseLog(text.ok() ? *text : "")) {
    if (entry.level == level) messages.push_back(entry.message);
  }
  return messages;
}

absl::StatusOr<pid_t> ReadPidFile(const std::string& path) {
  const std::string text = TRY_STATUS(Explain(ReadFile(path), "cannot read " + path));
  if (pid_t pid = 0; absl::SimpleAtoi(text, &pid) && pid > 0) return pid;
  return absl::InternalError(path + " holds no pid");
}

}  // namespace

Runtime::Runtime(Reaper& reaper, const std::string& name_space, std::string id, std::string bundle,
                 Options options)
    : reaper_(reaper),
      id_(std::move(id)),
      bundle_(std::move(bundle)),
      options_(std::move(options)),
      root_(Cat(options_.root().empty() ? kDefaultRoot : options_.root(), "/", name_space)) {}

std::string Runtime::ScratchPath(std::string_view suffix) {
  return Cat(bundle_, "/picket-", getpid(), "-", ++scratch_files_, suffix);
}

absl::Status Runtime::Run(const Words& command, std::vector<int> streams) {
  // Commands overlap, so each has its own log. The container goes on writing to that of `create`.
  const bool creates = command[0] == "create";
  const std::string log = creates ? bundle_ + kContainerLog : ScratchPath(".log");
  const absl::Cleanup remove = [&] {
    if (!creates) unlink(log.c_str());
  };

  Program program = TRY_STATUS(RuntimeProgram());
  Words& words = program.arguments;
  words.insert(words.end(), {"--root", root_, "--log", log, "--log-format", "json"});
  if (options_.systemd_cgroup()) words.emplace_back("--systemd-cgroup");
  for (const auto& [flag, value] :
       {std::pair("--policy", options_.policy()), std::pair("--policy-dir", options_.policy_dir()),
        std::pair("--audit-dir", options_.audit_dir()),
        std::pair("--platform", options_.platform())}) {
    if (!value.empty()) words.insert(words.end(), {flag, value});
  }
  words.insert(words.end(), command.begin(), command.end());
  program.directory = bundle_;
  program.descriptors = std::move(streams);

  const int status = TRY_STATUS(RunToEnd(reaper_, program));
  for (const std::string& warning : Logged(log, "warning")) LogWarning(Cat(id_, ": ", warning));
  if (status == 0) return absl::OkStatus();
  const Words errors = Logged(log, "error");
  return absl::UnknownError(Cat("OCI runtime ", command[0], " failed: ",
                                errors.empty() ? Cat("exit status ", status) : errors.back()));
}

absl::StatusOr<std::shared_ptr<Child>> Runtime::RunDetached(Words command,
                                                            const std::string& pid_file,
                                                            const ProcessEnds& ends) {
  command.insert(command.end(), {"--pid-file", pid_file});
  if (!ends.console_socket.empty()) {
    command.insert(command.end(), {"--console-socket", ends.console_socket});
  }
  command.push_back(id_);
  return reaper_.Adopt([&]() -> absl::StatusOr<pid_t> {
    TRY_STATUS(Run(command, {ends.input.get(), ends.output.get(), ends.errors.get()}));
    return ReadPidFile(pid_file);
  });
}

absl::StatusOr<std::shared_ptr<Child>> Runtime::Create(const ProcessEnds& ends) {
  Words command = {"create", "--bundle", bundle_};
  if (options_.no_pivot_root()) command.emplace_back("--no-pivot");
  if (options_.no_new_keyring()) command.emplace_back("--no-new-keyring");
  return RunDetached(std::move(command), bundle_ + kFirstPidFile, ends);
}

absl::StatusOr<std::shared_ptr<Child>> Runtime::Exec(const std::string& process,
                                                     const ProcessEnds& ends) {
  const std::string file = ScratchPath(".json");
  const std::string pid_file = ScratchPath(".pid");
  const absl::Cleanup remove = [&] {
    unlink(file.c_str());
    unlink(pid_file.c_str());
  };
  TRY_STATUS(Explain(WriteFile(file, process), "cannot write " + file));
  return RunDetached({"exec", "--process", file, "--detach"}, pid_file, ends);
}

absl::Status Runtime::Start() { return Run({"start", id_}); }

absl::Status Runtime::Kill(uint32_t signal, bool all) {
  return Run(all ? Words{"kill", "--all", id_, Cat(signal)} : Words{"kill", id_, Cat(signal)});
}

absl::Status Runtime::SetPaused(bool paused) { return Run({paused ? "pause" : "resume", id_}); }

absl::Status Runtime::Update(const std::string& resources) {
  const OwnedFd input = TRY_STATUS(InMemory(resources));
  return Run({"update", "--resources", "-", id_}, {input.get(), -1, -1});
}

absl::StatusOr<std::vector<pid_t>> Runtime::Pids() {
  const OwnedFd output = TRY_STATUS(InMemory(""));
  TRY_STATUS(Run({"ps", "--format", "json", id_}, {-1, output.get(), -1}));
  return ParsePids(TRY_STATUS(ReadBack(output)));
}

absl::Status Runtime::Delete() { return Run({"delete", "--force", id_}); }

absl::StatusOr<pid_t> Runtime::FirstPid() const { return ReadPidFile(bundle_ + kFirstPidFile); }

void Runtime::PassOnLastError() const {
  const Words errors = Logged(bundle_ + kContainerLog, "error");
  if (!errors.empty()) LogError(Cat(id_, ": ", errors.back()));
}

absl::StatusOr<std::string> RuntimeFeatures(Reaper& reaper) {
  const OwnedFd output = TRY_STATUS(InMemory(""));
  Program program = TRY_STATUS(RuntimeProgram());
  program.arguments.emplace_back("features");
  program.descriptors = {-1, output.get(), STDERR_FILENO};
  if (TRY_STATUS(RunToEnd(reaper, program)) != 0) {
    return absl::UnknownError("picket-oci features failed");
  }
  return ReadBack(output);
}

}  // namespace picket::shim
