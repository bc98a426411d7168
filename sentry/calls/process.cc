// Starting programs and processes.

#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/numbers.h"
#include "base/strings.h"
#include "platform/abi.h"
#include "platform/stopped_thread.h"
#include "sentry/calls/calls.h"
#include "sentry/calls/paths.h"
#include "sentry/command_guard.h"
#include "sentry/kernel.h"
#include "sentry/lane/lane.h"
#include "sentry/program.h"
#include "sentry/table/argument_lists.h"

namespace picket::sentry {
namespace {

// Linux gives arguments at most 6 MiB, pointers included.
constexpr size_t kMaxArguments = (size_t{6} << 20) / sizeof(uint64_t);
constexpr size_t kMaxArgument = 32 * platform::kPageSize;

Result<std::vector<uint64_t>> CopyPointers(Task& task, GuestStrings list) {
  std::vector<uint64_t> pointers;
  if (list.address == 0) return pointers;
  std::array<uint64_t, 64> batch{};
  while (pointers.size() < kMaxArguments) {
    // Not past the page, since the list may end at the end of its mapping.
    const uint64_t at = list.address + pointers.size() * sizeof(uint64_t);
    const size_t in_page = (platform::kPageSize - at % platform::kPageSize) / sizeof(uint64_t);
    const auto some = std::span(batch).first(std::clamp<size_t>(in_page, 1, batch.size()));
    TRY(task.memory().ReadExact(at, std::as_writable_bytes(some)));
    const auto end = std::ranges::find(some, 0);
    pointers.insert(pointers.end(), some.begin(), end);
    if (end != some.end()) return pointers;
  }
  return Errno{E2BIG};
}

Result<std::vector<std::string>> CopyArguments(Task& task, GuestStrings list) {
  std::vector<std::string> arguments;
  size_t total = 0;
  for (const uint64_t address : TRY(CopyPointers(task, list))) {
    Result<std::string> argument = task.memory().ReadString(address, kMaxArgument);
    if (argument.Is(ENAMETOOLONG)) return Errno{E2BIG};
    total += arguments.emplace_back(TRY(std::move(argument))).size();
    if (total > kMaxArguments * sizeof(uint64_t)) return Errno{E2BIG};
  }
  return arguments;
}

bool ClosesOnExec(Task& task, GuestFd fd) {
  const Result<std::string> info =
      ReadFileAt(AT_FDCWD, Cat(task.ProcPath(), "fdinfo/", platform::Number(fd)), 1 << 20);
  const size_t at = info.ok() ? info->find("flags:") : std::string::npos;
  return at != std::string::npos && (std::strtol(&(*info)[at + 6], nullptr, 8) & O_CLOEXEC) != 0;
}

ProgramName NameOf(Task& task, GuestFd directory, const std::string& path, const fs::Node& file) {
  if (directory == kWorkingDirectory || path.starts_with('/')) return {path};
  return {Cat("/dev/fd/", platform::Number(directory), path.empty() ? "" : "/", path),
          path.empty() ? file.name() : "", ClosesOnExec(task, directory)};
}

// Locks rely on knowing who shares a table, so that changes only once the call has succeeded.
Outcome LeaveFileTable(Task& task, const platform::Call& call) {
  return platform::Steer{
      [&kernel = task.kernel(), call](platform::StoppedThread& thread) -> Outcome {
        TRY(thread.Run(call));
        const Kernel::Lock lock(kernel);
        kernel.Find(thread.tid())->UnshareFileTable();
        return platform::Return{0};
      }};
}

}  // namespace

Outcome SysExecveat(Task& task, GuestFd directory, GuestString path, GuestStrings arguments,
                    GuestBuffer environment, AtFlags flags) {
  const std::string name = TRY(CopyPath(task, path));
  TRY(flags.AllowOnly(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW));
  task.kernel().view().host().Forget();  // A command sees all that the host did before it.
  const Target file = TRY(Resolve(task, task.caller(), directory, name, flags));
  Program program = TRY(PrepareProgram(task, file.node, NameOf(task, directory, name, *file)));

  if (CommandGuard* guard = task.kernel().config().commands) {
    std::optional<Outcome> instead =
        guard->Admit(task, program, TRY(CopyArguments(task, arguments)));
    if (instead) return *std::move(instead);
  }

  platform::ExecLoader exec{arguments.address, std::move(program.prefix), {}, environment.address};
  if (!exec.prefix.empty()) exec.arguments = TRY(CopyPointers(task, arguments));
  if (!exec.arguments.empty()) exec.arguments.erase(exec.arguments.begin());
  task.ProposeExec(std::move(program.exec));
  // Or each thread could keep megabytes of arguments here.
  exec.on_failure = [&kernel = task.kernel(), tid = task.tid()](int64_t result) {
    if (result >= 0) return;
    const Kernel::Lock lock(kernel);
    if (Task* caller = kernel.Find(tid)) caller->ProposeExec(nullptr);
    if (CommandGuard* guard = kernel.config().commands) guard->OnExecFailed(tid);
  };
  return exec;
}

Outcome SysExecve(Task& task, GuestString path, GuestStrings arguments, GuestBuffer environment) {
  return SysExecveat(task, kWorkingDirectory, path, arguments, environment, {});
}

Outcome SysLoaderNextFile(Task& task, GuestPtr<platform::loader::Plan> out) {
  std::unique_ptr<Exec>& exec = task.loading();
  if (!exec) return Errno{ENOSYS};
  if (!out.null()) {
    if (FastLane* lane = task.kernel().lane()) lane->Begin(task, exec->plan, out);
    TRY(task.memory().Write(out, exec->plan));
    task.process().plan = out;
  }
  Outcome outcome = platform::Return{0};
  if (!exec->files.empty()) {
    outcome = platform::GiveFd{.fd = std::move(exec->files.front()), .may_linger = true};
    exec->files.pop_front();
  }
  if (exec->files.empty()) exec.reset();
  return outcome;
}

// Only flags that are not on the direct list come here.
Outcome SysClone(Task&, Bits flags, Bits stack, Bits parent_tid, Bits child_tid, Bits tls) {
  // The sentry must trace every task. LeakSanitizer asks for this, and does as well without.
  const uint64_t traced = flags.value & ~uint64_t{CLONE_UNTRACED};
  if ((traced & kForbiddenCloneFlags) != 0) return Errno{EPERM};
  return platform::Continue{
      {{SYS_clone, {traced, stack.value, parent_tid.value, child_tid.value, tls.value}}}};
}

Outcome SysUnshare(Task& task, Bits flags) {
  constexpr uint64_t kNamespaces =
      (kForbiddenCloneFlags & ~uint64_t{CLONE_UNTRACED}) | CLONE_NEWTIME;
  if ((flags.value & ~(kNamespaces | CLONE_FS | CLONE_FILES | CLONE_SYSVSEM)) != 0)
    return Errno{EINVAL};
  if ((flags.value & kNamespaces) != 0) return Errno{EPERM};
  if ((flags.value & CLONE_FS) != 0) task.UnshareContext();
  if ((flags.value & CLONE_FILES) == 0) return platform::Return{0};
  return LeaveFileTable(task, {SYS_unshare, {CLONE_FILES}});
}

// Only CLOSE_RANGE_UNSHARE comes here.
Outcome SysCloseRange(Task& task, unsigned first, unsigned last, Bits flags) {
  return LeaveFileTable(task, {SYS_close_range, {first, last, flags.value}});
}

// A folder of /proc serves as a pidfd too, but the guest holds only its stand-in.
Outcome SysPidfdSendSignal(Task& task, GuestFd fd, int signal, GuestBuffer info, unsigned flags) {
  const Descriptor descriptor = TRY(task.DescribeOpen(fd));
  const fs::NodePtr folder = descriptor.file() != nullptr ? descriptor.file()->node : nullptr;
  uint64_t pid = 0;
  if (flags != 0 || !folder || folder->mount().type != "proc" ||
      folder->parent() != folder->mount().root || !absl::SimpleAtoi(folder->name(), &pid)) {
    return platform::Continue{};
  }
  if (!folder->IsCurrent()) return Errno{ESRCH};
  return platform::Continue{platform::Call{info.null() ? SYS_kill : SYS_rt_sigqueueinfo,
                                           {pid, static_cast<uint64_t>(signal), info.address}}};
}

}  // namespace picket::sentry
