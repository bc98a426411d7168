// The in-guest program that every execve runs. See protocol.h. There is no libc here.

#include <elf.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <string_view>

#include "platform/loader/lane.h"
#include "platform/loader/protocol.h"
#include "platform/loader/syscall.h"

namespace picket::platform::loader {
namespace {

constexpr uint64_t kPage = 4096;

[[gnu::used, gnu::section(".bss.scratch")]] struct {
  std::array<char, kSlotSize * kSlotCount> slots;
  Plan plan;  // AT_EXECFN points into it for the life of the program.
} scratch;

// Past the point of no return, Linux ends a failed exec with SIGSEGV.
long Must(long result) {
  if (result >= 0) return result;
  asm volatile("hlt");
  __builtin_unreachable();
}

uint64_t RoundUp(uint64_t value, uint64_t to) { return (value + to - 1) & ~(to - 1); }

// Returns the load bias. The span is claimed first, so that no segment replaces another mapping.
uint64_t Reserve(const Image& image) {
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  const uint64_t size = image.end - image.start;
  if (image.relocatable == 0) {
    Must(Sys(SYS_mmap, image.start, size, PROT_NONE, kFlags | MAP_FIXED_NOREPLACE, -1, 0));
    return 0;
  }
  const uint64_t slack = image.alignment - kPage;
  const uint64_t base = Must(Sys(SYS_mmap, 0, size + slack, PROT_NONE, kFlags, -1, 0));
  return RoundUp(base, image.alignment) - image.start;
}

void MapSegment(const Segment& segment, uint64_t bias, long fd) {
  const uint64_t start = bias + segment.address;
  const uint64_t mapped = RoundUp(segment.file_size, kPage);
  if (mapped > 0) {
    const auto word = [](uint64_t value) { return static_cast<long>(value); };
    const Arguments mapping = {
        word(start), word(mapped),        word(segment.protection), MAP_PRIVATE | MAP_FIXED,
        fd,          word(segment.offset)};
    if (MapCode(mapping) == kNoAnswer) {
      Must(Sys(SYS_mmap, start, mapped, segment.protection, MAP_PRIVATE | MAP_FIXED, fd,
               segment.offset));
    }
  }
  if (segment.memory_size > segment.file_size && (segment.protection & PROT_WRITE) != 0) {
    uint64_t at = start + segment.file_size;
    uint64_t count = mapped - segment.file_size;
    asm volatile("rep stosb" : "+D"(at), "+c"(count) : "a"(0) : "memory");
  }
  if (segment.memory_size > mapped) {
    Must(Sys(SYS_mmap, start + mapped, segment.memory_size - mapped, segment.protection,
             MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS, -1, 0));
  }
}

uint64_t Map(const Image& image, long fd) {
  const uint64_t bias = Reserve(image);
  uint64_t end = image.start;
  for (uint64_t i = 0; i < image.segment_count; ++i) {
    const Segment& segment = image.segments[i];
    if (segment.address > end) Sys(SYS_munmap, bias + end, segment.address - end);
    MapSegment(segment, bias, fd);
    const uint64_t segment_end = RoundUp(segment.address + segment.memory_size, kPage);
    if (segment_end > end) end = segment_end;
  }
  Sys(SYS_close, fd);
  return bias;
}

uint64_t* AuxiliaryVector(uint64_t* environment) {
  while (*environment != 0) ++environment;
  return environment + 1;
}

uint64_t FindVdso(const uint64_t* pair) {
  while (pair[0] != AT_NULL && pair[0] != AT_SYSINFO_EHDR) pair += 2;
  return pair[1];
}

void MendAuxiliaryVector(uint64_t* pair, uint64_t bias, uint64_t interpreter_bias) {
  Plan& plan = scratch.plan;
  size_t copied = 0;
  for (; pair[0] != AT_NULL; pair += 2) {
    const auto set = [pair](uint64_t type, uint64_t value) {
      if (pair[0] == type) pair[1] = value;
    };
    set(AT_PHDR, bias + plan.program.headers_address);
    set(AT_PHNUM, plan.program.header_count);
    set(AT_ENTRY, bias + plan.program.entry);
    set(AT_BASE, interpreter_bias);
    set(AT_EXECFN, reinterpret_cast<uint64_t>(plan.path));
    set(AT_UID, plan.uid);
    set(AT_EUID, plan.euid);
    set(AT_GID, plan.gid);
    set(AT_EGID, plan.egid);
    set(AT_SECURE, plan.secure);
    if (copied + 4 > std::size(plan.auxiliary)) continue;  // The last pair stays AT_NULL.
    plan.auxiliary[copied++] = pair[0];
    plan.auxiliary[copied++] = pair[1];
  }
}

void SetMask(int how, int signal) {
  const uint64_t mask = uint64_t{1} << (signal - 1);
  Sys(SYS_rt_sigprocmask, how, &mask, 0, sizeof mask);
}

// Runs the command as a shell runs a job. `arguments` starts with our own name.
[[noreturn]] void StartCommand(const char** arguments, const uint64_t* environment) {
  const Plan& plan = scratch.plan;
  Sys(SYS_setpgid, 0, 0);
  if (plan.role == Plan::Role::kInitWithTerminal) {
    const int group = static_cast<int>(Sys(SYS_getpid));
    SetMask(SIG_BLOCK, SIGTTOU);
    Sys(SYS_ioctl, plan.terminal_fd, TIOCSPGRP, &group);
    SetMask(SIG_UNBLOCK, SIGTTOU);
  }
  if (Sys(SYS_execve, plan.path, arguments + 1, environment) == -ENOEXEC) {
    arguments[0] = "/bin/sh";  // As execvp does.
    arguments[1] = plan.path;
    Sys(SYS_execve, arguments[0], arguments, environment);
  }
  Sys(SYS_exit_group, 126);
  __builtin_unreachable();
}

// Process 1: leads the session and reaps orphans, so that the command is an ordinary process.
[[noreturn]] void RunInit(const char** arguments, const uint64_t* environment) {
  if (Must(Sys(SYS_fork)) == 0) StartCommand(arguments, environment);
  // Under Landlock it is not the first of a PID namespace, which the kernel would spare.
  const uint64_t all = ~uint64_t{0};
  Sys(SYS_rt_sigprocmask, SIG_SETMASK, &all, 0, sizeof all);
  for (int fd = 0; fd < 3; ++fd) Sys(SYS_close, fd);
  // The sentry ends the sandbox when the command ends.
  while (Sys(SYS_wait4, -1, 0, 0x40000000 /* __WALL */, 0) != -ECHILD) {
  }
  while (true) Sys(SYS_pause);
}

// Becomes a container's process. It starts with no descriptor, so each that it is given takes the
// right number.
[[noreturn]] void RunLauncher(long file) {
  const Plan& plan = scratch.plan;
  const auto& launch = *reinterpret_cast<const Launch*>(
      Must(Sys(SYS_mmap, 0, plan.launch_size, PROT_READ, MAP_PRIVATE, file, 0)));
  Sys(SYS_close, file);
  for (uint64_t i = 0; i < launch.descriptor_count; ++i) Must(Sys(kNextFileCall, 0));
  Sys(SYS_setsid);
  if (launch.terminal != 0) Must(Sys(SYS_ioctl, 0, TIOCSCTTY, 0));

  // Both vectors, each ended by a null.
  const uint64_t slots = launch.argument_count + launch.variable_count + 2;
  auto* vectors = reinterpret_cast<const char**>(
      Must(Sys(SYS_mmap, 0, slots * sizeof(char*), PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));
  const char* text = reinterpret_cast<const char*>(&launch + 1);
  for (uint64_t i = 0; i + 1 < slots; ++i) {
    if (i == launch.argument_count) continue;
    vectors[i] = text;
    while (*text++ != 0) {
    }
  }
  for (uint64_t i = 0; i < launch.limit_count; ++i) {
    Must(Sys(SYS_prlimit64, 0, launch.limits[i].resource, &launch.limits[i].soft, 0));
  }
  Sys(SYS_execve, plan.path, vectors, vectors + launch.argument_count + 1);
  constexpr std::string_view kComplaint = "picket: the command could not be executed\n";
  Sys(SYS_write, 2, kComplaint.data(), kComplaint.size());
  Sys(SYS_exit_group, 126);
  __builtin_unreachable();
}

void SetDisposition(int signal, sighandler_t disposition) {
  const std::array<sighandler_t, 4> action = {disposition};
  Sys(SYS_rt_sigaction, signal, action.data(), 0, sizeof(uint64_t));
}

// Process 1 of a sandbox that stays up.
[[noreturn]] void RunKeeper() {
  SetDisposition(SIGCHLD, SIG_IGN);  // Reaps orphans.
  for (int fd = 0; fd < 3; ++fd) Sys(SYS_close, fd);
  while (true) Sys(SYS_pause);
}

// Returns in each child.
void RunSpawner() {
  SetDisposition(SIGCHLD, SIG_IGN);  // The tracer still sees how they end.
  for (char byte = 0; Sys(SYS_read, 0, &byte, 1) == 1;) {
    const long child = Sys(SYS_fork);
    if (child == 0) {
      const uint64_t none = 0;
      Sys(SYS_rt_sigprocmask, SIG_SETMASK, &none, 0, sizeof none);
      SetDisposition(SIGCHLD, SIG_DFL);
      Sys(SYS_close, 0);
      return;
    }
    byte = static_cast<char>(child < 0 ? -child : 0);
    Sys(SYS_write, 0, &byte, 1);
  }
  Sys(SYS_exit_group, 1);
}

// Makes a socket pair even in a full descriptor table, if the hard limit leaves room. With
// `within_limit`, its first end must take a number that the process could have had anyway.
long MakePair(std::array<int, 2>& pair, bool within_limit) {
  constexpr int kType = SOCK_SEQPACKET | SOCK_CLOEXEC;
  long result = Sys(SYS_socketpair, AF_UNIX, kType, 0, pair.data());
  if (result != -EMFILE) return result;
  rlimit limit{};
  Sys(SYS_prlimit64, 0, RLIMIT_NOFILE, 0, &limit);
  const rlimit wider{limit.rlim_cur + (within_limit ? 1 : 2), limit.rlim_max};
  if (Sys(SYS_prlimit64, 0, RLIMIT_NOFILE, &wider, 0) < 0) return -EMFILE;
  result = Sys(SYS_socketpair, AF_UNIX, kType, 0, pair.data());
  Sys(SYS_prlimit64, 0, RLIMIT_NOFILE, &limit, 0);
  return result;
}

long ReceiveDescriptor(long target, bool close_on_exec) {
  std::array<int, 2> pair{};
  if (const long made = MakePair(pair, target < 0); made < 0) return made;
  Sys(kReportCall, Step::kSendHere, pair[0]);
  // Frees the lowest number for the descriptor. Moving it there afterwards would need a close,
  // which drops the process's record locks on the file.
  Sys(SYS_close, pair[0]);

  char byte = 0;
  iovec data{&byte, 1};
  struct {
    size_t length;
    int level, type, fd;
  } control{0, 0, 0, -EMFILE};
  msghdr message{nullptr, 0, &data, 1, &control, CMSG_LEN(sizeof(int)), 0};
  const int flags = MSG_DONTWAIT | (close_on_exec ? MSG_CMSG_CLOEXEC : 0);
  const long received = Sys(SYS_recvmsg, pair[1], &message, flags);
  Sys(SYS_close, pair[1]);
  if (received < 0) return received;
  if (target < 0 || control.fd < 0 || control.fd == target) return control.fd;

  const long moved = Sys(SYS_dup3, control.fd, target, close_on_exec ? O_CLOEXEC : 0);
  Sys(SYS_close, control.fd);
  return moved;
}

}  // namespace

// Takes a descriptor from the tracer, as the lowest free number or, if `target` is not negative, in
// its place. Entered by the tracer with every signal blocked, and never returns.
extern "C" [[gnu::used]] void Receive(long target, long close_on_exec) {
  Sys(kReportCall, Step::kDone, ReceiveDescriptor(target, close_on_exec != 0));
}

// Given the stack that the kernel built, maps the program and returns where to enter it.
extern "C" [[gnu::used]] uint64_t Load(uint64_t* stack) {
  Plan& plan = scratch.plan;
  uint64_t* environment = stack + 1 + stack[0] + 1;
  long program = Must(Sys(kNextFileCall, &plan));
  if (program == kBeSpawner) {
    Sys(SYS_prctl, PR_SET_NAME, "picket-spawner");
    RunSpawner();
    program = Must(Sys(kNextFileCall, &plan));
  }
  Sys(SYS_prctl, PR_SET_NAME, plan.name);
  if (plan.role == Plan::Role::kLauncher) RunLauncher(program);
  if (plan.role == Plan::Role::kKeeper) RunKeeper();
  if (plan.role != Plan::Role::kProgram) {
    RunInit(reinterpret_cast<const char**>(stack + 1), environment);
  }

  const uint64_t bias = Map(plan.program, program);
  uint64_t* auxiliary = AuxiliaryVector(environment);
  if (plan.has_lane != 0) OpenLane(Sys(kNextFileCall, 0), plan.lane, FindVdso(auxiliary));
  const bool interpreted = plan.interpreter.segment_count > 0;
  const uint64_t interpreter_bias =
      interpreted ? Map(plan.interpreter, Must(Sys(kNextFileCall, 0))) : 0;
  MendAuxiliaryVector(auxiliary, bias, interpreter_bias);
  if (plan.executable_stack != 0) {
    Must(Sys(SYS_mprotect, reinterpret_cast<uint64_t>(stack) & ~(kPage - 1), kPage,
             PROT_READ | PROT_WRITE | PROT_EXEC | PROT_GROWSDOWN));
  }
  const uint64_t entry =
      interpreted ? interpreter_bias + plan.interpreter.entry : bias + plan.program.entry;
  Sys(kLoadedCall, entry, stack);
  return entry;
}

}  // namespace picket::platform::loader
