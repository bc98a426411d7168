// Stands in for `picket-sentry` in tests of the monitor. It keeps to wire/launch.h but confines
// nothing: the command runs natively. A command named "mock:..." makes it misbehave instead.
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/message.h"
#include "base/strings.h"
#include "wire/control.pb.h"
#include "wire/launch.h"

namespace picket::test {
namespace {

constexpr size_t kMaxFile = size_t{1} << 24;
constexpr int kOutputFd = wire::kFirstStreamFd + 1;

Result<> Send(const wire::Report& report, int fd = -1) {
  return SendMessage(wire::kControlFd, report.SerializeAsString(), fd);
}

Result<> SendReady(int fd = -1) {
  wire::Report report;
  report.set_ready(true);
  return Send(report, fd);
}

Result<> SendExited(int wait_status) {
  wire::Report report;
  report.mutable_exited()->set_wait_status(wait_status);
  return Send(report);
}

Result<wire::Command> Receive() {
  wire::Command command;
  const Message message = TRY(ReceiveMessage(wire::kControlFd, wire::kMaxControlMessage));
  if (!command.ParseFromString(message.bytes)) return Errno{EBADMSG};
  return command;
}

Result<> Handshake(int master = -1) {
  TRY(SendReady(master));
  if (!TRY(Receive()).start()) return Errno{EBADMSG};
  return Ok{};
}

// What the monitor started us with, a fact to a line.
Result<std::string> DescribeLaunch(const wire::Spec& spec) {
  std::string text = "descriptors:";
  for (int fd = 0; fd < 256; ++fd) {
    if (fcntl(fd, F_GETFD) >= 0) text += Cat(" ", fd);
  }
  int death_signal = 0;
  TRY(Succeeded(prctl(PR_GET_PDEATHSIG, &death_signal)));
  text += Cat("\npid ", getpid(), " session ", getsid(0), " uid ", getuid(), " gid ", getgid(),
              "\ndeath signal ", death_signal, "\nenvironment ", environ[0] ? environ[0] : "empty",
              "\nprivileged ", spec.host_identity().privileged(), "\n");
  for (const char* kind : {"user", "pid", "mnt", "net", "ipc", "uts", "cgroup"}) {
    text += TRY(ReadLinkAt(AT_FDCWD, Cat("/proc/self/ns/", kind))) + "\n";
  }
  return text + TRY(ReadFileAt(AT_FDCWD, "/proc/self/status", kMaxFile));
}

Result<> Misbehave(std::string_view how, const wire::Spec& spec) {
  if (how == "garbage") TRY(SendMessage(wire::kControlFd, "\xff\xff\xff"));
  if (how == "oversized") {
    TRY(SendMessage(wire::kControlFd, std::string(wire::kMaxControlMessage + 1, 'x')));
  }
  if (how == "early-exit") TRY(SendExited(0));
  if (how == "false-terminal") TRY(SendReady(wire::kSpecFd));
  if (how == "fail") {
    wire::Report report;
    report.mutable_failed()->set_cause(
        static_cast<wire::Report::Failed::Cause>(std::stoi(spec.process().arguments(1))));
    report.mutable_failed()->set_message(std::string(10000, 'm'));
    return Send(report);
  }
  if (how == "deaf" || how == "die" || how == "status" || how == "linger") TRY(Handshake());
  if (how == "die") _exit(3);
  if (how == "status") return SendExited(std::stoi(spec.process().arguments(1)));
  if (how == "linger") TRY(SendExited(0));
  while (true) pause();
}

Result<> Talk(const wire::Spec& spec) {
  TRY(Handshake());
  if (spec.trace()) TRY(WriteAll(wire::kTraceFd, "open(\"\x1b[2J\") = 3\nunfinished"));
  TRY(WriteAll(STDERR_FILENO, "picket: \x1b]0;title\a\n"));
  for (int i = 0; i < 10000; ++i) TRY(WriteAll(STDERR_FILENO, std::string(99, 'x') + "\n"));
  return SendExited(0);
}

std::vector<char*> Pointers(const google::protobuf::RepeatedPtrField<std::string>& strings) {
  std::vector<char*> pointers;
  for (const std::string& string : strings) pointers.push_back(const_cast<char*>(string.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

Result<> Exec(const wire::Spec& spec, int terminal) {
  TRY(Succeeded(setpgid(0, 0)));
  if (terminal >= 0) TRY(Succeeded(tcsetpgrp(terminal, getpid())));
  for (const unsigned stream : {0, 1, 2}) {
    const bool on_terminal = std::ranges::count(spec.terminal_streams(), stream) > 0;
    TRY(Checked(dup2(on_terminal ? terminal : wire::kFirstStreamFd + stream, stream)));
  }
  TRY(Succeeded(close_range(3, ~0U, 0)));
  TRY(Succeeded(chdir(spec.process().working_directory().c_str())));
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  const std::vector<char*> arguments = Pointers(spec.process().arguments());
  return Succeeded(
      execvpe(arguments[0], arguments.data(), Pointers(spec.process().environment()).data()));
}

Result<> Watch(pid_t child, int child_events) {
  while (true) {
    std::array<pollfd, 2> watched = {{{wire::kControlFd, POLLIN}, {child_events, POLLIN}}};
    TRY(Checked(poll(watched.data(), watched.size(), -1)));
    if (watched[0].revents != 0) {
      const wire::Command command = TRY(Receive());
      if (command.stop()) return SendExited(SIGKILL);
      kill(command.signal().whole_group() ? -child : child, command.signal().number());
    }
    signalfd_siginfo info{};
    int status = 0;
    if (watched[1].revents == 0 || read(child_events, &info, sizeof(info)) < 0) continue;
    if (waitpid(child, &status, WNOHANG | WUNTRACED) != child) continue;
    if (!WIFSTOPPED(status)) return SendExited(status);
    wire::Report report;
    report.set_stopped(WSTOPSIG(status));
    TRY(Send(report));
  }
}

Result<> RunNatively(const wire::Spec& spec) {
  // Above the numbers that the monitor may have left free.
  const auto lift = [](long fd) { return Own(fcntl(static_cast<int>(fd), F_DUPFD, 32)); };
  OwnedFd master;
  OwnedFd terminal;
  if (!spec.terminal_streams().empty()) {
    master = TRY(Own(posix_openpt(O_RDWR | O_NOCTTY)));
    TRY(Succeeded(unlockpt(master.get())));
    terminal = TRY(lift(TRY(Own(ioctl(master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY))).get()));
    TRY(Succeeded(ioctl(terminal.get(), TIOCSCTTY, 0)));
  }
  TRY(Handshake(master.get()));
  master = OwnedFd();

  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGCHLD);
  sigaddset(&blocked, SIGTTOU);
  sigprocmask(SIG_BLOCK, &blocked, nullptr);
  const pid_t child = TRY(Checked(fork()));
  if (child == 0) _exit(Exec(spec, terminal.get()).Is(ENOENT) ? 127 : 126);
  setpgid(child, child);
  close_range(wire::kFirstStreamFd, wire::kFirstStreamFd + 2, 0);
  return Watch(child, TRY(Own(signalfd(-1, &blocked, 0))).get());
}

Result<> Main() {
  wire::Spec spec;
  if (!spec.ParseFromString(TRY(ReadAll(wire::kSpecFd, kMaxFile)))) return Errno{EBADMSG};
  const std::string_view name = spec.process().arguments(0);
  if (name == "mock:describe") {
    TRY(Handshake());
    TRY(WriteAll(kOutputFd, TRY(DescribeLaunch(spec))));
    return SendExited(0);
  }
  if (name == "mock:talk") return Talk(spec);
  return name.starts_with("mock:") ? Misbehave(name.substr(5), spec) : RunNatively(spec);
}

}  // namespace
}  // namespace picket::test

int main() {
  const picket::Result<> result = picket::test::Main();
  return result.ok() ? 0 : static_cast<int>(result.error());
}
