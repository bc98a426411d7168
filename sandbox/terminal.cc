#include "sandbox/terminal.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/status.h"

namespace picket::sandbox {
namespace {

constexpr int kFlushMilliseconds = 200;
constexpr cc_t kEndOfFile = 'D' & 0x1f;

// The same for /dev/tty as for the terminal that it stands for.
std::optional<unsigned> TerminalDevice(int fd) {
  unsigned device = 0;
  if (isatty(fd) == 0 || ioctl(fd, TIOCGDEV, &device) != 0) return std::nullopt;
  return device;
}

bool IsCanonical(int terminal) {
  termios settings{};
  return tcgetattr(terminal, &settings) != 0 || (settings.c_lflag & ICANON) != 0;
}

bool IsPipe(int fd) {
  struct stat info {};
  return fstat(fd, &info) == 0 && S_ISFIFO(info.st_mode);
}

// Changes nothing that passes, but stays canonical: only so can it deliver an end of file.
termios PassThrough(termios settings) {
  settings.c_iflag = 0;
  settings.c_oflag = 0;
  settings.c_lflag = ICANON;
  settings.c_cc[VERASE] = settings.c_cc[VKILL] = settings.c_cc[VEOL] = _POSIX_VDISABLE;
  settings.c_cc[VEOF] = kEndOfFile;
  return settings;
}

// A cooked terminal gives less than a line only where Ctrl-D was typed, so it is typed again.
std::string Retype(int master, std::string_view piece) {
  std::string keys(piece);
  if (piece.empty() || (!piece.ends_with('\n') && IsCanonical(master))) keys += kEndOfFile;
  return keys;
}

}  // namespace

std::unique_ptr<Terminal> Terminal::Find(const StandardStreams& streams) {
  std::unique_ptr<Terminal> terminal(new Terminal);
  terminal->streams_ = streams;
  std::optional<unsigned> chosen;
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO, STDIN_FILENO}) {
    const std::optional<unsigned> device = TerminalDevice(streams[stream]);
    if (device && !chosen) {
      chosen = device;
      terminal->device_ = streams[stream];
    }
    terminal->carries_[stream] = device && device == chosen;
  }
  if (!chosen) return nullptr;
  terminal->interactive_ = terminal->Carries(STDIN_FILENO) && terminal->Carries(STDOUT_FILENO) &&
                           IsForeground(terminal->device_);
  return terminal;
}

absl::Status Terminal::Attach(OwnedFd master) {
  unsigned number = 0;
  if (!master.valid() || isatty(master.get()) == 0 || ioctl(master.get(), TIOCGPTN, &number) != 0) {
    return absl::InternalError("the sentry did not send the master of a terminal");
  }
  master_ = std::move(master);

  constexpr std::string_view kWhat = "cannot relay the terminal";
  TRY_STATUS(Explain(Succeeded(tcgetattr(device_, &cooked_)), kWhat));
  const termios settings = interactive_ ? cooked_ : PassThrough(cooked_);
  TRY_STATUS(Explain(Succeeded(tcsetattr(master_.get(), TCSANOW, &settings)), kWhat));
  Resume();
  TRY_STATUS(Explain(StartOutput(), kWhat));
  if (Carries(STDIN_FILENO)) TRY_STATUS(Explain(StartInput(), kWhat));
  return absl::OkStatus();
}

Result<> Terminal::StartOutput() {
  // With `< /dev/tty` as the only terminal, there is nowhere to show what the guest writes to it.
  const bool writable = (fcntl(device_, F_GETFL) & O_ACCMODE) != O_RDONLY;
  Pump::Options options{.masker = masker_};
  options.from = TRY(Duplicate(master_.get()));
  options.to = TRY(writable ? Duplicate(device_) : OpenAt(AT_FDCWD, "/dev/null", O_WRONLY));
  options.tap = tap_;
  options.admit = admit_;
  output_ = TRY(Pump::Start(std::move(options)));
  return Ok{};
}

Result<> Terminal::StartInput() {
  const int keyboard = streams_[STDIN_FILENO];
  Pump::Options options;
  options.from = TRY(Duplicate(keyboard));
  options.to = TRY(Duplicate(master_.get()));
  // In `picket run ... | less`, the keys are for the pager, which shows it by leaving cooked mode.
  const bool in_pipeline = IsPipe(streams_[STDOUT_FILENO]) && tcgetpgrp(keyboard) >= 0;
  options.may_read = [keyboard, in_pipeline] {
    return IsForeground(keyboard) && (!in_pipeline || IsCanonical(keyboard));
  };
  if (!interactive_) {
    options.filter = [master = master_.get()](std::string_view piece) {
      return Retype(master, piece);
    };
    options.until_hangup = (cooked_.c_lflag & ICANON) != 0;
  }
  input_ = TRY(Pump::Start(std::move(options)));
  return Ok{};
}

void Terminal::CopyWindowSize() const {
  winsize size{};
  if (master_.valid() && ioctl(device_, TIOCGWINSZ, &size) == 0) {
    ioctl(master_.get(), TIOCSWINSZ, &size);  // The kernel sends the guest its SIGWINCH.
  }
}

void Terminal::Hold(bool held) {
  for (Pump* pump : {output_.get(), input_.get()}) {
    if (pump != nullptr) pump->Hold(held);
  }
}

void Terminal::Suspend() {
  // An editor puts the screen back just before it stops, and that must show before the prompt.
  for (int waited = 0; output_ != nullptr && waited < kFlushMilliseconds; ++waited) {
    if ((PollOne(master_.get(), POLLIN, 0) & POLLIN) == 0 && !output_->busy()) break;
    poll(nullptr, 0, 1);
  }
  raw_.reset();
}

void Terminal::Resume() {
  // After a SIGSTOP, which gave no warning, the shell has put its own settings in place of ours.
  raw_.reset();
  if (interactive_ && master_.valid() && IsForeground(device_)) raw_.emplace(device_, cooked_);
  CopyWindowSize();
}

void Terminal::Detach() {
  input_.reset();
  output_.reset();
  raw_.reset();
  master_ = OwnedFd();
}

}  // namespace picket::sandbox
