#include "runsc-shim/forwarding.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

#include "base/status.h"
#include "sandbox/terminal.h"

namespace picket::oci {
namespace {

constexpr sandbox::StandardStreams kStreams = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
// A process that was left in the background may keep the terminal open for ever.
constexpr int kLastOutputMilliseconds = 1000;

}  // namespace

absl::StatusOr<AllSignals> AllSignals::Capture() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  // What the caller ignores, the container must not.
  for (int number = 1; number < NSIG; ++number) signal(number, SIG_DFL);
  return AllSignals(TRY_STATUS(
      Explain(Own(signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK)), "cannot take signals")));
}

std::optional<int> AllSignals::Next() const {
  signalfd_siginfo info{};
  while (read(fd_.get(), &info, sizeof info) == sizeof info) {
    const bool sent = info.ssi_code <= 0 && static_cast<pid_t>(info.ssi_pid) != getpid();
    if (sent || info.ssi_code == SI_KERNEL) return static_cast<int>(info.ssi_signo);
  }
  return std::nullopt;
}

absl::Status CheckTerminalChoice(bool terminal, bool detached, const std::string& console_socket) {
  if (!console_socket.empty() && !(terminal && detached)) {
    return absl::InvalidArgumentError(
        "--console-socket is only for a detached process with process.terminal set");
  }
  if (!terminal) return absl::OkStatus();
  if (detached && console_socket.empty()) {
    return absl::InvalidArgumentError(
        "process.terminal: a detached process needs --console-socket");
  }
  if (!detached && sandbox::Terminal::Find(kStreams) == nullptr) {
    return absl::InvalidArgumentError(
        "process.terminal: none of the standard streams is a terminal; set it to false, or use "
        "--detach with --console-socket");
  }
  return absl::OkStatus();
}

absl::Status Attend(const AllSignals& signals, int end, OwnedFd master,
                    absl::FunctionRef<void(int)> forward) {
  const std::unique_ptr<sandbox::Terminal> terminal =
      master.valid() ? sandbox::Terminal::Find(kStreams) : nullptr;
  if (terminal) TRY_STATUS(terminal->Attach(std::move(master)));
  std::array<pollfd, 2> watched = {{{end, POLLIN}, {signals.fd(), POLLIN}}};
  while (poll(watched.data(), watched.size(), -1) < 0 || watched[0].revents == 0) {
    while (const std::optional<int> number = signals.Next()) {
      if (terminal && number == SIGWINCH) {
        terminal->CopyWindowSize();
      } else {
        forward(*number);
      }
    }
  }
  if (!terminal) return absl::OkStatus();
  terminal->StopInput();
  sandbox::PollOne(terminal->output()->done_fd(), POLLIN, kLastOutputMilliseconds);
  terminal->output()->Drain();
  return absl::OkStatus();
}

}  // namespace picket::oci
