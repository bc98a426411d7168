#include "tests/support/takeover.h"

#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "base/strings.h"
#include "tests/support/must.h"

namespace picket::test {
namespace {

constexpr int kCallStop = SIGTRAP | 0x80;
constexpr uint64_t kInstructionSize = 2;
// Of its stack, for strings. It will never need what was there.
constexpr uint64_t kRoom = 4096;

}  // namespace

Takeover::Takeover(pid_t pid)
    : pid_(pid), memory_(Must(OpenAt(AT_FDCWD, Cat("/proc/", pid, "/mem"), O_RDWR), "its memory")) {
  Must(Succeeded(ptrace(PTRACE_SEIZE, pid, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL)), "seize");
  Must(Succeeded(ptrace(PTRACE_INTERRUPT, pid, 0, 0)), "interrupt");
  Must(Checked(waitpid(pid, &status_, __WALL)), "wait");
  // Its own call, which might wait, is skipped.
  Advance();
  Must(Succeeded(ptrace(PTRACE_GETREGS, pid, 0, &registers_)), "registers");
  registers_.orig_rax = SYS_getpid;
  Must(Succeeded(ptrace(PTRACE_SETREGS, pid, 0, &registers_)), "registers");
  Advance();
}

Takeover::~Takeover() {
  if (ended_) return;
  kill(pid_, SIGKILL);
  while (waitpid(pid_, &status_, __WALL) == pid_ && WIFSTOPPED(status_)) {
  }
}

bool Takeover::Advance() {
  do {
    ptrace(PTRACE_SYSCALL, pid_, 0, WSTOPSIG(status_) == SIGSYS ? SIGSYS : 0);
    Must(Checked(waitpid(pid_, &status_, __WALL)), "wait");
    ended_ = !WIFSTOPPED(status_);
  } while (!ended_ && WSTOPSIG(status_) != kCallStop);
  return !ended_;
}

int64_t Takeover::Call(int number, const std::vector<Argument>& arguments) {
  user_regs_struct call = registers_;
  const std::array places = {&call.rdi, &call.rsi, &call.rdx, &call.r10, &call.r8, &call.r9};
  uint64_t free = call.rsp - kRoom;
  for (size_t i = 0; i < places.size(); ++i) {
    const Argument argument = i < arguments.size() ? arguments[i] : Argument(0);
    if (const auto* text = std::get_if<std::string>(&argument)) {
      Must(Checked(pwrite(memory_.get(), text->c_str(), text->size() + 1, free)), "its stack");
      *places[i] = std::exchange(free, free + text->size() + 1);
    } else {
      *places[i] = std::get<int64_t>(argument);
    }
  }
  call.rip -= kInstructionSize;
  call.rax = number;
  Must(Succeeded(ptrace(PTRACE_SETREGS, pid_, 0, &call)), "registers");
  if (Advance() && Advance()) {
    Must(Succeeded(ptrace(PTRACE_GETREGS, pid_, 0, &call)), "registers");
    const auto result = static_cast<int64_t>(call.rax);
    // A call that the filter kills for leaves its number there, and the signal comes before the
    // next one.
    call = registers_;
    call.rip -= kInstructionSize;
    call.rax = SYS_getpid;
    ptrace(PTRACE_SETREGS, pid_, 0, &call);
    if (Advance() && Advance()) return result;
  }
  if (WIFSIGNALED(status_) && WTERMSIG(status_) == SIGSYS) return kKilledByFilter;
  throw std::runtime_error(Cat("the process ended with wait status ", status_));
}

std::string Takeover::Read(int64_t fd) {
  std::string bytes(256, '\0');
  bytes.resize(std::max<int64_t>(Call(SYS_read, {fd, bytes, std::ssize(bytes)}), 0));
  Must(Checked(pread(memory_.get(), bytes.data(), bytes.size(), registers_.rsp - kRoom)));
  return bytes;
}

std::vector<int64_t> Takeover::Descriptors() const {
  std::vector<int64_t> numbers;
  for (const auto& entry : std::filesystem::directory_iterator(Cat("/proc/", pid_, "/fd"))) {
    numbers.push_back(std::stoi(entry.path().filename()));
  }
  return numbers;
}

}  // namespace picket::test
