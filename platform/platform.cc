#include "platform/platform.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "platform/abi.h"
#include "platform/borrow.h"
#include "platform/loader/protocol.h"
#include "platform/notifier.h"
#include "platform/tracer.h"

extern "C" const char picket_loader_start[];  // NOLINT
extern "C" const char picket_loader_end[];    // NOLINT

namespace picket::platform {
namespace {

// The register in which EnterLoader's execve tells the tracer the listener's number.
constexpr size_t kListenerArgument = 3;

Result<> AwaitEvent(Tid tid, int event) {
  Stop stop{tid};
  TRY(Succeeded(TEMP_FAILURE_RETRY(waitpid(HostPid(tid), &stop.status, __WALL))));
  if (stop.ended() || stop.event() != event) return Errno{ESRCH};
  return Ok{};
}

}  // namespace

std::string_view LoaderImage() { return {picket_loader_start, picket_loader_end}; }

Errno EnterLoader(std::span<const sock_filter> filter, bool with_listener, char* const* arguments,
                  char* const* environment) {
  const Result<int> listener = InstallFilter(filter, with_listener);
  if (!listener.ok()) return listener.error();
  syscall(SYS_execve, loader::kPath, arguments, environment, with_listener ? *listener : -1);
  return LastErrno();
}

Platform::Platform(EventLoop& loop, Options options)
    : loop_(loop), options_(std::move(options)), tether_(std::make_unique<Tether>(loop)) {}
Platform::~Platform() = default;

Result<> Platform::Attach(Tid root) {
  constexpr long kOptions = PTRACE_O_EXITKILL | PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD |
                            PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEVFORKDONE |
                            PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT;
  if (!init_) init_ = root;
  return Succeeded(ptrace(PTRACE_SEIZE, HostPid(root), nullptr, kOptions));
}

Result<> Platform::AwaitLoader(Tid root) {
  TRY(AwaitEvent(root, PTRACE_EVENT_SECCOMP));
  const auto number = static_cast<int>(TRY(Registers::Read(root)).call().args[kListenerArgument]);
  OwnedFd& listener = roots_[root].listener;
  // The guest's own copy closes with the exec.
  if (number >= 0) listener = TRY(TRY(Borrower::For(root, root)).Borrow(GuestFd{number}));
  TRY(Succeeded(ptrace(PTRACE_CONT, HostPid(root), nullptr, 0)));
  return AwaitEvent(root, PTRACE_EVENT_EXEC);
}

Result<> Platform::Start(Supervisor& supervisor) {
  tracer_ = std::make_unique<Tracer>(loop_, supervisor, *tether_, options_, init_.value_or(Tid{}));
  TRY(tracer_->Start());
  for (auto& [tid, root] : roots_) {
    TRY(tracer_->AddRoot(tid));
    if (!root.listener.valid()) continue;
    root.notifier = std::make_unique<Notifier>(std::move(root.listener), loop_, *tracer_, *tether_,
                                               supervisor, options_.report_results);
  }
  return Ok{};
}

Result<> Platform::Release(Tid root) {
  if (const auto& notifier = roots_.at(root).notifier) TRY(notifier->Start());
  tracer_->ReleaseRoot(root);
  return Ok{};
}

bool Platform::Pause(Tid tid) { return tracer_->Pause(tid); }

void Platform::UnpauseAll() { tracer_->UnpauseAll(); }

Debuggers* Platform::debuggers() { return tracer_ ? &tracer_->debuggers() : nullptr; }

void Platform::SettleGifts(Tid tid) {
  for (const auto& [root_tid, root] : roots_) {
    if (root.notifier) root.notifier->SettleGifts(tid);
  }
}

void Platform::Wake(Tid tid) {
  loop_.Post([this, tid] { tracer_->Wake(tid); });
}

}  // namespace picket::platform
