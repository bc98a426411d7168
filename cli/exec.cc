#include "cli/exec.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/exit_status.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "base/thread.h"
#include "cli/output.h"
#include "sandbox/pipe.h"
#include "sandbox/pump.h"
#include "sandbox/raw_mode.h"
#include "sandbox/resident/link.h"
#include "sandbox/signals.h"
#include "sandbox/store.h"

namespace picket::cli {
namespace {

using sandbox::Link;

// Longer than the monitor gives a command that has been cancelled.
constexpr int kCancelMilliseconds = 4000;

bool IsInteractive() {
  return isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0 &&
         sandbox::IsForeground(STDIN_FILENO);
}

bool OutputsAreOne() {
  struct stat output {};
  struct stat errors {};
  return fstat(STDOUT_FILENO, &output) == 0 && fstat(STDERR_FILENO, &errors) == 0 &&
         output.st_dev == errors.st_dev && output.st_ino == errors.st_ino;
}

winsize OwnWindow() {
  winsize size{24, 80};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  return size;
}

wire::Call CallOf(const ExecOptions& options) {
  wire::Call call;
  wire::RunRequest& run = *call.mutable_run();
  for (const std::string& word : options.command) run.add_arguments(word);
  for (const auto& [name, value] : options.environment) run.add_environment(Cat(name, "=", value));
  run.set_directory(options.directory);
  if (options.user) {
    run.mutable_user()->set_uid(options.user->uid);
    run.mutable_user()->set_gid(options.user->gid);
  }
  if (options.terminal || (IsInteractive() && !options.detach)) {
    run.mutable_terminal()->set_rows(OwnWindow().ws_row);
    run.mutable_terminal()->set_columns(OwnWindow().ws_col);
    const char* kind = getenv("TERM");
    if (kind != nullptr && !options.environment.contains("TERM"))
      run.add_environment(Cat("TERM=", kind));
  }
  run.set_input(!options.detach);
  run.set_detachable(options.detach);
  run.set_one_output(OutputsAreOne());
  if (options.limits.timeout) run.set_timeout(options.limits.timeout->count());
  run.set_max_output(options.limits.max_output.value_or(0));
  return call;
}

// Until the command has ended.
absl::Status ShowOutput(Link& link) {
  for (absl::Status shown; !link.reply().has_ended();) {
    TRY_STATUS(link.Advance(std::nullopt));
    const wire::Reply::Output& output = link.reply().output();
    if (link.reply().has_ended()) return shown;
    const int to = output.stream() == wire::Reply::Output::STDERR ? STDERR_FILENO : STDOUT_FILENO;
    Result<> written = Ok{};
    for (std::string_view left = output.data(); written.ok() && !left.empty();) {
      const ssize_t size = write(to, left.data(), left.size());
      if (size < 0 && errno == EAGAIN) sandbox::PollOne(to, POLLOUT, -1);
      if (size < 0 && errno != EAGAIN && errno != EINTR) written = LastErrno();
      left.remove_prefix(std::max<ssize_t>(size, 0));
    }
    if (written.ok()) continue;
    link.Cancel(SIGPIPE);
    if (!written.Is(EPIPE)) shown.Update(ErrnoStatus(written.error(), "cannot write the output"));
  }
  return absl::OkStatus();
}

// Passes signals on until `done` ends. Returns the signal that the command has not ended on in
// time.
int AwaitCommand(const Link& link, const sandbox::Signals& signals, int done, int master) {
  for (int cancelled_by = 0;;) {
    std::array<pollfd, 2> watched = {{{done, POLLIN}, {signals.fd(), POLLIN}}};
    if (poll(watched.data(), watched.size(), cancelled_by != 0 ? kCancelMilliseconds : -1) == 0) {
      return cancelled_by;
    }
    if (watched[0].revents != 0) return 0;
    const int number = signals.Next().value_or(sandbox::Signals::Signal()).number;
    if (const winsize size = OwnWindow(); number == SIGWINCH && master >= 0) {
      ioctl(master, TIOCSWINSZ, &size);
    } else if (number == SIGTSTP) {
      signals.StopSelf();
    } else if (number != 0 && number != SIGWINCH && number != SIGCONT) {
      link.Cancel(cancelled_by = number);
    }
  }
}

// Returns once the command has ended.
absl::Status Attend(Link& link, bool has_terminal) {
  constexpr std::string_view kWhat = "cannot relay the command's streams";
  const auto signals = TRY_STATUS(Explain(sandbox::Signals::Capture(), kWhat));
  OwnedFd input = link.TakeDescriptor();
  const OwnedFd master =
      has_terminal ? TRY_STATUS(Explain(Duplicate(input.get()), kWhat)) : OwnedFd();
  std::optional<sandbox::RawMode> raw;
  if (termios cooked{}; has_terminal && IsInteractive() && tcgetattr(STDIN_FILENO, &cooked) == 0) {
    raw.emplace(STDIN_FILENO, cooked);
  }
  sandbox::Pump::Options keys{TRY_STATUS(Explain(Duplicate(STDIN_FILENO), kWhat)),
                              std::move(input)};
  if (isatty(STDIN_FILENO) != 0) keys.may_read = [] { return sandbox::IsForeground(STDIN_FILENO); };
  if (has_terminal && isatty(STDIN_FILENO) == 0) {
    // A terminal's input ends with Ctrl-D on an empty line.
    keys.filter = [in_line = false](std::string_view piece) mutable {
      if (piece.empty()) return std::string(in_line ? 2 : 1, CEOF);
      in_line = !piece.ends_with('\n');
      return std::string(piece);
    };
  }
  const auto pump = TRY_STATUS(Explain(sandbox::Pump::Start(std::move(keys)), kWhat));

  // On a thread, since a reader of ours may stall.
  sandbox::Pipe done = TRY_STATUS(Explain(sandbox::MakePipe(), kWhat));
  absl::Status shown;
  const pthread_t thread = TRY_STATUS(Explain(StartThread([&] {
                                                shown = ShowOutput(link);
                                                done.writer = OwnedFd();
                                              }),
                                              kWhat));
  if (const int signal = AwaitCommand(link, *signals, done.reader.get(), master.get())) {
    raw.reset();
    _exit(kExitSignalBase + signal);
  }
  pthread_join(thread, nullptr);
  return shown;
}

}  // namespace

absl::StatusOr<int> Execute(const ExecOptions& options) {
  signal(SIGPIPE, SIG_IGN);
  const sandbox::Store store = TRY_STATUS(sandbox::Store::Open());
  TRY_STATUS(store.ReadMetadata(options.name));
  const wire::Call call = CallOf(options);
  Link link = TRY_STATUS(Link::Open({store.path(), options.name}, call));
  if (!link.reply().has_ended() && options.detach) {
    TRY_STATUS(Print(Cat(link.reply().pid(), "\n")));
    return 0;
  }
  if (!link.reply().has_ended()) TRY_STATUS(Attend(link, call.run().has_terminal()));
  const wire::Reply::Ended& ended = link.reply().ended();
  if (!ended.message().empty()) LogError(ended.message());
  return ended.status();
}

}  // namespace picket::cli
