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

Platform::Platform(EventLoop& loop, Options options) : loop_(loop), options_(std::move(options)) {}
Platform::~Platform() = default;

Result<> Platform::Attach(Tid init) {
  constexpr long kOptions = PTRACE_O_EXITKILL | PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD |
                            PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEVFORKDONE |
                            PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT;
  init_ = init;
  return Succeeded(ptrace(PTRACE_SEIZE, HostPid(init), nullptr, kOptions));
}

Result<> Platform::AwaitLoader() {
  TRY(AwaitEvent(init_, PTRACE_EVENT_SECCOMP));
  const auto listener =
      static_cast<int>(TRY(Registers::Read(init_)).call().args[kListenerArgument]);
  // The guest's own copy closes with the exec.
  if (listener >= 0) listener_ = TRY(TRY(Borrower::For(init_, init_)).Borrow(GuestFd{listener}));
  TRY(Succeeded(ptrace(PTRACE_CONT, HostPid(init_), nullptr, 0)));
  return AwaitEvent(init_, PTRACE_EVENT_EXEC);
}

Result<> Platform::Start(Supervisor& supervisor) {
  tracer_ = std::make_unique<Tracer>(loop_, supervisor, options_);
  TRY(tracer_->Start(init_));
  if (!listener_.valid()) return Ok{};
  notifier_ = std::make_unique<Notifier>(std::move(listener_), loop_, *tracer_, supervisor,
                                         options_.report_results);
  return notifier_->Start();
}

void Platform::SettleGifts(Tid tid) {
  if (notifier_) notifier_->SettleGifts(tid);
}

void Platform::Wake(Tid tid) {
  loop_.Post([this, tid] { tracer_->Wake(tid); });
}

}  // namespace picket::platform
