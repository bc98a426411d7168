#include "sandbox/sentry/process_setup.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/strings.h"
#include "fs/open.h"
#include "sandbox/sentry/control.h"
#include "sandbox/sentry/guest_limits.h"
#include "sentry/kernel.h"
#include "sentry/program.h"
#include "sentry/terminals.h"

namespace picket::sandbox {
namespace {

using platform::loader::Launch;
using Role = platform::loader::Plan::Role;
using sentry::FoundCommand;
using sentry::Task;

constexpr size_t kMaxPasswd = size_t{16} << 20;

// A process inherits its working directory and streams, and need not be able to reach them.
const fs::Credentials& Almighty() {
  static const fs::Credentials kAlmighty{.capabilities = ~uint64_t{0}};
  return kAlmighty;
}

Result<fs::NodePtr> Reach(sentry::Kernel& kernel, const std::string& path) {
  return fs::Walk({kernel.view(), Almighty()}).Resolve(kernel.view().root(), path, true);
}

std::string Describe(Errno error) { return strerrordesc_np(static_cast<int>(error)); }

std::optional<std::string> Variable(const wire::Process& process, std::string_view name) {
  for (const std::string& variable : process.environment()) {
    if (variable.starts_with(Cat(name, "="))) return variable.substr(name.size() + 1);
  }
  return std::nullopt;
}

Task& AddTask(sentry::Kernel& kernel, platform::Tid tid, const wire::Process& process) {
  return kernel.AddTask(
      tid, {process.uid(), process.gid(), {process.groups().begin(), process.groups().end()}},
      {kernel.view().root(), process.umask()});
}

Result<> EnterDirectory(Task& task, const wire::Process& process) {
  task.context().directory = TRY(Reach(task.kernel(), process.working_directory() + "/"));
  return Ok{};
}

FoundCommand FindCommand(Task& task, const wire::Process& process) {
  return FindCommand(task, process.arguments(0),
                     Variable(process, "PATH").value_or("/usr/local/bin:/usr/bin:/bin"));
}

Result<> GiveTerminal(Task& task, const GuestTerminal& terminal) {
  const fs::NodePtr node =
      TRY(ClaimTerminal(task.kernel(), terminal.master.get(), task.identity().ForFiles()));
  TRY(task.kernel().open_files().Note(terminal.peer.get(), node));
  return Ok{};
}

absl::Status Unrunnable(const std::string& command, const std::string& path, Errno error) {
  if (error != Errno{ENOENT}) {
    return absl::PermissionDeniedError(Cat(path, ": cannot execute: ", Describe(error)));
  }
  return absl::NotFoundError(path.empty() ? Cat(command, ": command not found in the sandbox")
                                          : Cat(path, ": its interpreter is not in the sandbox"));
}

absl::Status InRuncsWords(const std::string& command, const std::string& path, Errno error) {
  std::string cause = absl::AsciiStrToLower(Describe(error));
  if (error == Errno{ENOENT} && !path.empty()) {
    cause += ": its interpreter is missing";
  } else if (error == Errno{ENOENT}) {
    const bool searched = command.find('/') == std::string::npos;
    cause = searched ? "executable file not found in $PATH" : Cat("stat ", command, ": ", cause);
  }
  return absl::FailedPreconditionError(Cat("exec: \"", command, "\": ", cause));
}

Result<std::string> HomeInPasswd(sentry::Kernel& kernel, uint32_t uid) {
  const fs::NodePtr file = TRY(Reach(kernel, "/etc/passwd"));
  if (!file->is_regular()) return Errno{ENOENT};
  const std::string text = TRY(ReadAll(TRY(file->Open(O_RDONLY)).get(), kMaxPasswd));
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::vector<absl::string_view> fields = absl::StrSplit(line, ':');
    if (fields.size() < 6 || fields[2] != Cat(uid) || fields[5].find('\0') != fields[5].npos)
      continue;
    return std::string(fields[5]);
  }
  return Errno{ENOENT};
}

// The loader can only lower what it inherits.
absl::Status CheckLimits(const Task& task, const wire::Process& process) {
  if (static_cast<size_t>(process.limits_size()) > Launch::kMaxLimits) {
    return absl::InvalidArgumentError("process.rlimits: there are too many");
  }
  for (const wire::Process::Limit& limit : process.limits()) {
    const std::string what = Cat("process.rlimits: resource ", limit.resource());
    rlimit now{};
    const auto resource = static_cast<__rlimit_resource>(limit.resource());
    TRY_STATUS(Explain(Succeeded(prlimit(HostPid(task.tid()), resource, nullptr, &now)), what));
    if (limit.soft() > limit.hard() || limit.hard() > now.rlim_max) {
      return absl::InvalidArgumentError(
          Cat(what, " must have soft <= hard <= ", now.rlim_max, ", the container's ceiling"));
    }
  }
  return absl::OkStatus();
}

std::string LaunchFile(const wire::Process& process, size_t descriptor_count) {
  Launch launch{.argument_count = static_cast<uint64_t>(process.arguments_size()),
                .variable_count = static_cast<uint64_t>(process.environment_size()),
                .descriptor_count = descriptor_count,
                .terminal = process.terminal() ? 1U : 0U};
  for (const wire::Process::Limit& limit : process.limits()) {
    launch.limits[launch.limit_count++] = {limit.resource(), limit.soft(), limit.hard()};
  }
  std::string file(reinterpret_cast<const char*>(&launch), sizeof launch);
  for (const auto* strings : {&process.arguments(), &process.environment()}) {
    // NOLINTNEXTLINE(readability-redundant-string-cstr): a NUL inside would make it two.
    for (const std::string& string : *strings) file.append(string.c_str()).push_back('\0');
  }
  return file;
}

Result<OwnedFd> OpenNull(sentry::Kernel& kernel) {
  const fs::NodePtr node = TRY(Reach(kernel, "/dev/null"));
  if (node->type() != S_IFCHR) return Errno{ENODEV};
  OwnedFd fd = TRY(node->Open(O_RDWR));
  TRY(kernel.open_files().Note(fd.get(), node));
  return fd;
}

// Fills the files that the loader will ask for, and returns the terminal's master.
Result<OwnedFd> AddFiles(Task& task, ProcessRequest& request, int devpts, sentry::Exec& exec) {
  GuestTerminal terminal;
  if (request.process.terminal()) {
    terminal = TRY(OpenTerminal(devpts));
    TRY(GiveTerminal(task, terminal));
    while (exec.files.size() < 3) exec.files.push_back(TRY(Duplicate(terminal.peer.get())));
  }
  for (OwnedFd& fd : request.descriptors) {
    exec.files.push_back(fd.valid() ? std::move(fd) : TRY(OpenNull(task.kernel())));
  }
  const std::string launch = LaunchFile(request.process, exec.files.size());
  exec.plan.launch_size = launch.size();
  exec.files.push_front(TRY(MemoryFile(launch)));
  return std::move(terminal.master);
}

absl::StatusOr<OwnedFd> PlanLaunch(Task& task, ProcessRequest& request, const std::string& path,
                                   int devpts) {
  std::unique_ptr<sentry::Exec> exec = PlanStart(task, Role::kLauncher, path);
  OwnedFd master = TRY_STATUS(
      Explain(AddFiles(task, request, devpts, *exec), "cannot give the process its streams"));
  task.loading() = std::move(exec);
  return master;
}

}  // namespace

Result<GuestTerminal> OpenTerminal(int devpts) {
  GuestTerminal terminal{TRY(OpenAt(devpts, "ptmx", O_RDWR | O_NOCTTY))};
  const int locked = 0;
  TRY(Succeeded(ioctl(terminal.master.get(), TIOCSPTLCK, &locked)));
  terminal.peer =
      TRY(Own(ioctl(terminal.master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)));
  return terminal;
}

absl::Status SetUpInit(sentry::Kernel& kernel, platform::Tid tid, const wire::Process& process,
                       const GuestTerminal& terminal, int terminal_fd) {
  Task& init = AddTask(kernel, tid, process);
  kernel.SetInit(tid, /*is_command=*/false);
  TRY_STATUS(Explain(ImposeLimits(init), "cannot limit the command"));
  TRY_STATUS(Explain(EnterDirectory(init, process), "cannot enter " + process.working_directory()));
  if (terminal.peer.valid()) {
    TRY_STATUS(Explain(GiveTerminal(init, terminal), "cannot give the guest its terminal"));
  }
  const FoundCommand found = FindCommand(init, process);
  // Process 1 gives a file of no known format to the shell.
  if (found.error && found.error != Errno{ENOEXEC}) {
    const absl::Status why = Unrunnable(process.arguments(0), found.path, *found.error);
    ReportFailure(CauseOf(why), why);
  }
  init.loading() =
      PlanStart(init, terminal.peer.valid() ? Role::kInitWithTerminal : Role::kInit, found.path);
  init.loading()->plan.terminal_fd = terminal_fd;
  return absl::OkStatus();
}

absl::StatusOr<OwnedFd> SetUpLauncher(sentry::Kernel& kernel, platform::Tid tid,
                                      ProcessRequest request, int devpts) {
  wire::Process& process = request.process;
  Task& task = AddTask(kernel, tid, process);
  if (process.arguments_size() == 0) return absl::InvalidArgumentError("process.args is empty");
  const wire::Process::Capabilities& given = process.capabilities();
  task.ChangeIdentity().Endow({given.effective(), given.permitted(), given.inheritable(),
                               given.bounding(), given.ambient()});
  if (process.no_new_privileges()) task.ChangeIdentity().SetNoNewPrivileges();
  TRY_STATUS(CheckLimits(task, process));
  TRY_STATUS(Explain(ImposeLimits(task), "cannot limit the process"));
  ClampLimits(task, process);
  if (const Result<> entered = EnterDirectory(task, process); !entered.ok()) {
    return absl::FailedPreconditionError(
        Cat("process.cwd: chdir to \"", process.working_directory(),
            "\": ", absl::AsciiStrToLower(Describe(entered.error()))));
  }
  const FoundCommand found = FindCommand(task, process);
  if (found.error) return InRuncsWords(process.arguments(0), found.path, *found.error);
  if (!Variable(process, "HOME")) {
    const Result<std::string> home = HomeInPasswd(kernel, process.uid());
    process.add_environment(Cat("HOME=", home.ok() ? *home : "/"));
  }
  return PlanLaunch(task, request, found.path, devpts);
}

void SetUpKeeper(sentry::Kernel& kernel, platform::Tid tid, const wire::Process& process) {
  Task& init = AddTask(kernel, tid, process);
  kernel.SetInit(tid, /*is_command=*/true);
  init.loading() = PlanStart(init, Role::kKeeper, "");
}

absl::StatusOr<OwnedFd> SetUpCommand(sentry::Kernel& kernel, platform::Tid tid,
                                     ProcessRequest request, int devpts) {
  wire::Process& process = request.process;
  Task& task = AddTask(kernel, tid, process);
  TRY_STATUS(Explain(ImposeLimits(task), "cannot limit the command"));
  if (const Result<> entered = EnterDirectory(task, process); !entered.ok()) {
    return absl::InvalidArgumentError(
        Cat("cannot enter ", process.working_directory(), ": ", Describe(entered.error())));
  }
  FoundCommand found = FindCommand(task, process);
  if (found.error == Errno{ENOEXEC}) {  // As execvp does.
    process.set_arguments(0, std::exchange(found.path, "/bin/sh"));
    process.add_arguments(found.path);
    auto& words = *process.mutable_arguments();
    std::rotate(words.pointer_begin(), words.pointer_end() - 1, words.pointer_end());
  } else if (found.error) {
    return Unrunnable(process.arguments(0), found.path, *found.error);
  }
  return PlanLaunch(task, request, found.path, devpts);
}

}  // namespace picket::sandbox
