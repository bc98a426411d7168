#include "tests/support/process.h"

#include <fcntl.h>
#include <grp.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <pty.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <thread>

#include "absl/strings/str_join.h"
#include "base/strings.h"
#include "tests/support/must.h"

namespace picket::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kCannotStart = 120;
constexpr int kSpareDescriptors = 512;

// The two ends of each standard stream.
struct Streams {
  std::array<OwnedFd, 3> ours;
  std::array<OwnedFd, 3> theirs;
};

winsize ToWinsize(WindowSize size) {
  return {.ws_row = static_cast<uint16_t>(size.rows),
          .ws_col = static_cast<uint16_t>(size.columns)};
}

Streams MakePipes() {
  Streams streams;
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    std::array<int, 2> ends{};
    Must(Succeeded(pipe2(ends.data(), O_CLOEXEC)), "pipe");
    if (stream == STDIN_FILENO) std::swap(ends[0], ends[1]);
    streams.ours[stream] = OwnedFd(ends[0]);
    streams.theirs[stream] = OwnedFd(ends[1]);
  }
  return streams;
}

Streams MakeTerminal(WindowSize size) {
  const winsize window = ToWinsize(size);
  int master = -1;
  int slave = -1;
  Must(Succeeded(openpty(&master, &slave, nullptr, nullptr, &window)), "openpty");
  const auto copy = [](int fd) { return Must(Duplicate(fd), "dup"); };
  return {.ours = {OwnedFd(master), copy(master), OwnedFd()},
          .theirs = {OwnedFd(slave), copy(slave), copy(slave)}};
}

std::vector<char*> Pointers(Words& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

Words EnvironmentOf(const Command& command) {
  std::map<std::string, std::string> variables = command.environment;
  variables.emplace("PATH", kSystemPath);
  variables.emplace("LANG", "C.UTF-8");
  Words words;
  for (const auto& [name, value] : variables) words.push_back(Cat(name, "=", value));
  return words;
}

void ResetSignals() {
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

Result<> PlaceDescriptors(std::map<int, int> wanted, const Streams& streams) {
  for (int stream = 0; stream < 3; ++stream) wanted.emplace(stream, streams.theirs[stream].get());
  // Out of the way first, since one's place may be another's source.
  for (auto& [number, fd] : wanted) fd = TRY(Checked(fcntl(fd, F_DUPFD, kSpareDescriptors)));
  TRY(Succeeded(close_range(3, ~0U, CLOSE_RANGE_CLOEXEC)));
  for (const auto& [number, fd] : wanted) TRY(Succeeded(dup2(fd, number)));
  return Ok{};
}

Result<> BecomeUser(uid_t user, const Streams& streams) {
  // As from that user's own shell: /dev/stdout opens only for the stream's owner.
  for (const OwnedFd& stream : streams.theirs) TRY(Succeeded(fchown(stream.get(), user, user)));
  TRY(Succeeded(setgroups(0, nullptr)));
  TRY(Succeeded(setgid(user)));
  return Succeeded(setuid(user));
}

// Runs in the child, and returns only on failure.
Result<> Become(const Command& command, const Streams& streams) {
  TRY(Succeeded(setsid()));
  if (command.terminal) TRY(Succeeded(ioctl(streams.theirs[0].get(), TIOCSCTTY, 0)));
  ResetSignals();
  umask(022);
  if (command.user) TRY(BecomeUser(*command.user, streams));
  TRY(PlaceDescriptors(command.descriptors, streams));
  TRY(Succeeded(chdir(command.directory.c_str())));
  Words arguments = command.argv;
  Words variables = EnvironmentOf(command);
  std::vector<char*> environment = Pointers(variables);
  environ = environment.data();  // execvp searches this PATH.
  return Succeeded(execvp(arguments.at(0).c_str(), Pointers(arguments).data()));
}

// Closes `stream` at its end, which a terminal reports as EIO.
void Drain(OwnedFd& stream, std::string& into) {
  std::array<char, 65536> buffer;
  const Result<ssize_t> size = Checked(read(stream.get(), buffer.data(), buffer.size()));
  if (size.Is(EAGAIN) || size.Is(EINTR)) return;
  if (size.ok() && *size > 0) {
    into.append(buffer.data(), *size);
  } else {
    stream = OwnedFd();
  }
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
  return stream << "exit code " << outcome.exit_code << "\n--- output\n"
                << outcome.output << "\n--- errors\n"
                << outcome.errors;
}

Process::Process(const Command& command)
    : name_(absl::StrJoin(command.argv, " ")),
      deadline_(Clock::now() + command.deadline),
      on_terminal_(command.terminal.has_value()),
      unsent_(command.input) {
  std::signal(SIGPIPE, SIG_IGN);  // The command may exit without reading its input.
  Streams streams = command.terminal ? MakeTerminal(*command.terminal) : MakePipes();
  pid_ = Must(Checked(fork()), "fork");
  if (pid_ == 0) {
    errno = static_cast<int>(Become(command, streams).error());
    std::perror(Cat("cannot start ", name_).c_str());
    _exit(kCannotStart);
  }
  exit_ = Must(Own(syscall(SYS_pidfd_open, pid_, 0)), "pidfd_open");
  input_ = std::move(streams.ours[STDIN_FILENO]);
  output_ = std::move(streams.ours[STDOUT_FILENO]);
  errors_ = std::move(streams.ours[STDERR_FILENO]);
  Must(Succeeded(fcntl(input_.get(), F_SETFL, O_NONBLOCK)), "fcntl");
}

Process::~Process() {
  if (!exit_.valid()) return;
  kill(-pid_, SIGKILL);
  kill(pid_, SIGKILL);  // It may not have made its group yet.
  Reap();
}

void Process::Send(std::string_view text) {
  unsent_ += text;
  PumpUntil([this] { return unsent_.empty() || !input_.valid(); });
}

void Process::Signal(int signal) const {
  Must(Succeeded(syscall(SYS_pidfd_send_signal, exit_.get(), signal, nullptr, 0)), "signal");
}

void Process::Resize(WindowSize size) const {
  const winsize window = ToWinsize(size);
  Must(Succeeded(ioctl(output_.get(), TIOCSWINSZ, &window)), "TIOCSWINSZ");
}

bool Process::Await(std::string_view text) {
  return PumpUntil([&] {
    const size_t at = outcome_.output.find(text, matched_);
    if (at != std::string::npos) matched_ = at + text.size();
    return at != std::string::npos;
  });
}

Outcome Process::Finish() {
  finishing_ = true;
  PumpUntil([] { return false; });
  return outcome_;
}

bool Process::PumpUntil(const std::function<bool()>& done) {
  while (!done()) {
    if (finishing_ && unsent_.empty() && !on_terminal_) input_ = OwnedFd();
    if (!exit_.valid() && !output_.valid() && !errors_.valid()) return false;
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline_ - Clock::now());
    if (left.count() <= 0) {
      ADD_FAILURE() << "Past its deadline: " << name_ << "\n" << outcome_;
      return false;
    }
    std::array<pollfd, 4> watched = {{{unsent_.empty() ? -1 : input_.get(), POLLOUT},
                                      {output_.get(), POLLIN},
                                      {errors_.get(), POLLIN},
                                      {exit_.get(), POLLIN}}};
    if (poll(watched.data(), watched.size(), static_cast<int>(left.count())) <= 0) continue;
    if (watched[0].revents != 0) Feed();
    if (watched[1].revents != 0) Drain(output_, outcome_.output);
    if (watched[2].revents != 0) Drain(errors_, outcome_.errors);
    if (watched[3].revents != 0) Reap();
  }
  return true;
}

void Process::Feed() {
  const Result<ssize_t> size = Checked(write(input_.get(), unsent_.data(), unsent_.size()));
  if (size.ok()) {
    unsent_.erase(0, *size);
  } else if (!size.Is(EAGAIN) && !size.Is(EINTR)) {
    input_ = OwnedFd();
  }
}

void Process::Reap() {
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0));
  exit_ = OwnedFd();
  outcome_.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  outcome_.exit_code = WIFSIGNALED(status) ? 128 + outcome_.signal : WEXITSTATUS(status);
}

Outcome Execute(const Command& command) { return Process(command).Finish(); }

bool Eventually(const std::function<bool()>& condition) {
  const auto deadline = Clock::now() + std::chrono::seconds(30);
  while (!condition()) {
    if (Clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

}  // namespace picket::test
