// ptrace, and the other ways into another process. A tracee is always the prober's descendant,
// which Yama allows too.

#include <elf.h>
#include <linux/kcmp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/user.h>

#include <array>
#include <cstddef>

#include "tests/probes/harness/files.h"
#include "tests/probes/harness/identity.h"
#include "tests/probes/harness/tasks.h"

namespace picket::probes {
namespace {

constexpr int kCallStop = SIGTRAP | 0x80;

volatile long word = 1;

long Ask(int request, pid_t tid, long address = 0, long data = 0) {
  return syscall(SYS_ptrace, request, tid, address, data);
}

template <typename T>
long Address(T* pointer) {
  return reinterpret_cast<long>(pointer);
}

// The whole status of its next stop or end.
int NextStatus(pid_t tid) {
  int status = 0;
  MUST(waitpid(tid, &status, __WALL));
  return status;
}

std::string Next(pid_t tid) { return Hex(NextStatus(tid)); }

std::string Resume(pid_t tid, int request = PTRACE_CONT, int signal = 0) {
  return Ask(request, tid, 0, signal) < 0 ? Error() : Next(tid);
}

// A child that is stopped under our trace, before `body`.
template <typename Body>
pid_t Traced(long options, Body body) {
  const pid_t child = Fork([body] {
    MUST(Ask(PTRACE_TRACEME, 0));
    kill(getpid(), SIGSTOP);
    body();
  });
  SHOW(Next(child));
  MUST(Ask(PTRACE_SETOPTIONS, child, 0, options));
  return child;
}

user_regs_struct RegistersOf(pid_t tid) {
  user_regs_struct registers{};
  MUST(Ask(PTRACE_GETREGS, tid, 0, Address(&registers)));
  return registers;
}

unsigned long MessageOf(pid_t tid) {
  unsigned long message = 0;
  MUST(Ask(PTRACE_GETEVENTMSG, tid, 0, Address(&message)));
  return message;
}

std::string SignalOf(pid_t tid) {
  siginfo_t info{};
  if (Ask(PTRACE_GETSIGINFO, tid, 0, Address(&info)) < 0) return Error();
  return Join({Outcome(info.si_signo), Hex(info.si_code)});
}

std::string CallOf(pid_t tid) {
  __ptrace_syscall_info info{};
  const long size = MUST(Ask(PTRACE_GET_SYSCALL_INFO, tid, sizeof info, Address(&info)));
  const long value =
      info.op == PTRACE_SYSCALL_INFO_ENTRY ? static_cast<long>(info.entry.nr) : info.exit.rval;
  return Join({Outcome(size), Outcome(info.op), std::to_string(value),
               std::to_string(RegistersOf(tid).orig_rax)});
}

std::string ProcOf(pid_t tid, const char* file) {
  return "/proc/" + std::to_string(tid) + "/" + file;
}

PROBE(ptrace_refusals) {
  SHOW(Ask(PTRACE_ATTACH, getpid()));
  SHOW(Ask(PTRACE_ATTACH, 0x3ffffff));
  const pid_t free = Fork(SleepForever);
  SHOW(Ask(PTRACE_CONT, free));
  SHOW(Ask(PTRACE_SEIZE, free, 1));
  SHOW(Ask(PTRACE_SEIZE, free, 0, 1L << 30));
  SHOW(Ask(PTRACE_SEIZE, free));
  SHOW(Ask(PTRACE_SEIZE, free));
  SHOW(Ask(PTRACE_PEEKDATA, free, Address(&word), Address(&word)));  // It is running.
  SHOW(Resume(free, PTRACE_KILL));

  const pid_t child = Traced(0, [] { SHOW(Ask(PTRACE_TRACEME, 0)); });
  SHOW(Ask(12345, child));
  SHOW(Ask(PTRACE_INTERRUPT, child));
  SHOW(Ask(PTRACE_LISTEN, child));
  SHOW(Ask(PTRACE_CONT, child, 0, 100));
  SHOW(Ask(PTRACE_SETOPTIONS, child, 0, 1L << 30));
  SHOW(Ask(PTRACE_GETREGS, child, 0, Address(Bad())));
  InThread([child] { SHOW(Ask(PTRACE_CONT, child)); });
  SHOW(Resume(child));
}

PROBE(ptrace_signals) {
  const pid_t child = Traced(0, [] {
    CountSignal(SIGUSR2, 0);
    for (int round = 0; round < 2; ++round) {
      (void)raise(SIGUSR1);
      SHOW(int{signals_seen});
    }
    (void)raise(SIGSTOP);
    (void)raise(SIGTERM);
  });
  SHOW(Field(ProcOf(child, "status"), "State"));
  SHOW(Field(ProcOf(child, "status"), "TracerPid") == std::to_string(getpid()));
  SHOW(Resume(child));
  SHOW(SignalOf(child));
  SHOW(Resume(child));
  SHOW(Resume(child, PTRACE_CONT, SIGUSR2));
  SHOW(Resume(child, PTRACE_CONT, SIGSTOP));
  SHOW(SignalOf(child));  // A group stop has none.
  SHOW(Resume(child));
  SHOW(Resume(child, PTRACE_CONT, SIGTERM));
}

// Direct calls, emulated ones, and each way in which the sentry finishes one.
PROBE(ptrace_calls) {
  MUST(mkfifo("fifo", 0600));
  const pid_t child = Traced(PTRACE_O_TRACESYSGOOD, [] {
    struct stat status {};
    syscall(SYS_close, kClosedFd);
    stat("missing", &status);
    stat("missing", &status);
    open("seed", O_PATH);
    syscall(SYS_unshare, CLONE_FILES);
    syscall(SYS_sendmsg, kClosedFd, 0, 0);
    open("fifo", O_RDONLY);
    _exit(3);
  });
  for (int stop = 0; stop < 13; ++stop) {
    SHOW(Resume(child, PTRACE_SYSCALL));
    SHOW(CallOf(child));
  }
  MUST(Ask(PTRACE_SYSCALL, child));
  MUST(open("fifo", O_WRONLY));
  SHOW(Next(child));
  SHOW(CallOf(child));
  SHOW(Resume(child));
}

PROBE(ptrace_changes_calls) {
  const pid_t child = Traced(PTRACE_O_TRACESYSGOOD, [] {
    const long made = syscall(SYS_getppid, "made", 0755);
    const long skipped = syscall(SYS_mkdir, "skipped", 0755);
    SHOW(Join({Outcome(made), Outcome(skipped)}));
  });
  for (const long number : {long{SYS_mkdir}, -1L}) {
    SHOW(Resume(child, PTRACE_SYSCALL));
    SHOW(Ask(PTRACE_POKEUSER, child, offsetof(user_regs_struct, orig_rax), number));
    SHOW(Resume(child, PTRACE_SYSCALL));
  }
  SHOW(Ask(PTRACE_POKEUSER, child, offsetof(user_regs_struct, rax), 77));
  SHOW(Resume(child));
  SHOW(Mode("made"));
  SHOW(Mode("skipped"));
}

PROBE(ptrace_interrupted_call) {
  const pid_t child = Traced(PTRACE_O_TRACESYSGOOD, [] { syscall(SYS_pause); });
  SHOW(Resume(child, PTRACE_SYSCALL));
  MUST(kill(child, SIGWINCH));
  for (int stop = 0; stop < 3; ++stop) {
    SHOW(Resume(child, PTRACE_SYSCALL));
    SHOW(CallOf(child));
  }
  SHOW(Resume(child, PTRACE_KILL));
}

PROBE(ptrace_memory_and_registers) {
  const pid_t child = Traced(0, [] { SHOW(long{word}); });
  long peeked = 0;
  SHOW(Ask(PTRACE_POKEDATA, child, Address(&word), 42));
  SHOW(Ask(PTRACE_PEEKDATA, child, Address(&word), Address(&peeked)));
  SHOW(peeked);
  SHOW(Ask(PTRACE_PEEKDATA, child, 8, Address(&peeked)));
  const int memory = MUST(open(ProcOf(child, "mem").c_str(), O_RDWR));
  SHOW(pwrite(memory, "\x2b", 1, Address(&word)));
  std::array<user_regs_struct, 2> room{};
  iovec set{room.data(), sizeof room};
  SHOW(Ask(PTRACE_GETREGSET, child, NT_PRSTATUS, Address(&set)));
  SHOW(set.iov_len);
  SHOW(room[0].rip == RegistersOf(child).rip);
  SHOW(Ask(PTRACE_SETREGSET, child, NT_PRSTATUS, Address(&set)));
  SHOW(Ask(PTRACE_GETREGSET, child, 9999, Address(&set)));
  SHOW(Resume(child));
}

PROBE(ptrace_steps) {
  const pid_t child = Traced(0, [] {
    long result = SYS_open;
    asm volatile("int3; nop; syscall; nop; nop"
                 : "+a"(result)
                 : "D"("seed"), "S"(O_PATH)
                 : "rcx", "r11", "memory");
    SHOW(result);
  });
  SHOW(Resume(child));
  SHOW(SignalOf(child));
  const unsigned long start = RegistersOf(child).rip;
  for (int step = 0; step < 3; ++step) {
    SHOW(Resume(child, PTRACE_SINGLESTEP));
    SHOW(SignalOf(child));
    SHOW(RegistersOf(child).rip - start);
  }
  SHOW(Resume(child));
}

PROBE(ptrace_exec) {
  for (const long options : {0L, long{PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD}}) {
    const Context context(Hex(options));
    InstallProgram("static", "static");
    const pid_t child = Traced(options, [] { Exec("./static"); });
    SHOW(Resume(child));
    Elf64_Ehdr header{};
    MUST(read(MUST(open("static", O_RDONLY | O_CLOEXEC)), &header, sizeof header));
    const user_regs_struct registers = RegistersOf(child);
    SHOW(registers.rip == header.e_entry);
    long count = 0;
    MUST(Ask(PTRACE_PEEKDATA, child, static_cast<long>(registers.rsp), Address(&count)));
    SHOW(count);
    SHOW(Target(ProcOf(child, "exe")));
    SHOW(Resume(child, PTRACE_SYSCALL));
    SHOW(RegistersOf(child).orig_rax);
    SHOW(Resume(child));
  }
}

PROBE(ptrace_exec_from_a_thread) {
  const pid_t child =
      Traced(PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC, [] { InThread([] { Exec("./program"); }); });
  SHOW(Resume(child));
  const auto thread = static_cast<pid_t>(MessageOf(child));
  SHOW(Next(thread));
  MUST(Ask(PTRACE_CONT, child));
  MUST(Ask(PTRACE_CONT, thread));
  SHOW(Next(child));
  SHOW(static_cast<pid_t>(MessageOf(child)) == thread);
  SHOW(Resume(child));
  SHOW(waitpid(-1, nullptr, __WALL));
}

PROBE(ptrace_follows_children) {
  constexpr long kOptions =
      PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEVFORKDONE | PTRACE_O_TRACEEXIT;
  const pid_t child = Traced(kOptions, [] {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, nullptr);
    if (fork() == 0) _exit(5);
    if (vfork() == 0) _exit(6);  // NOLINT(bugprone-unsafe-functions)
    _exit(7);
  });
  for (int round = 0; round < 2; ++round) {
    SHOW(Resume(child));
    const auto grandchild = static_cast<pid_t>(MessageOf(child));
    SHOW(Next(grandchild));
    SHOW(Resume(grandchild));
    SHOW(Hex(MessageOf(grandchild)));
    SHOW(Resume(grandchild));
  }
  SHOW(Resume(child));
  SHOW(Resume(child));
  SHOW(Resume(child));
  SHOW(waitpid(-1, nullptr, __WALL));
}

PROBE(ptrace_seize_and_group_stops) {
  const Event ready;
  const pid_t child = Fork([&] {
    ready.Post();
    SleepForever();
  });
  ready.Await();
  SHOW(Ask(PTRACE_SEIZE, child));
  SHOW(Resume(child, PTRACE_INTERRUPT));
  MUST(kill(child, SIGSTOP));
  SHOW(Resume(child));
  SHOW(Resume(child, PTRACE_CONT, SIGSTOP));
  SHOW(Ask(PTRACE_LISTEN, child));
  SHOW(Ask(PTRACE_CONT, child));
  SHOW(waitpid(child, nullptr, WNOHANG));
  MUST(kill(child, SIGCONT));
  SHOW(Next(child));
  SHOW(Resume(child));
  SHOW(Ask(PTRACE_DETACH, child, 0, SIGTERM));
  SHOW(Wait(child));
}

PROBE(ptrace_waits) {
  const Event ready;
  const pid_t child = Fork([&] {
    ready.Post();
    SleepForever();
  });
  const pid_t other = Fork([] { _exit(9); });
  ready.Await();
  SHOW(Ask(PTRACE_ATTACH, child));
  siginfo_t info{};
  for (const int options : {WEXITED | WNOWAIT, WSTOPPED, WSTOPPED | WNOHANG}) {
    SHOW(waitid(P_PID, child, &info, options));
    SHOW(Join({Outcome(info.si_code), Outcome(info.si_status), Outcome(info.si_pid == child)}));
  }
  SHOW(waitpid(child, nullptr, 0x100));
  SHOW(Wait(other));
  {
    const Ticker ticker(0);
    SHOW(waitpid(0, nullptr, 0));
  }
  MUST(Ask(PTRACE_CONT, child));
  // Any thread of the debugger may wait.
  const pthread_t waiter = StartThread([child] { SHOW(Next(child)); });
  MUST(kill(child, SIGUSR1));
  pthread_join(waiter, nullptr);
  SHOW(Resume(child, PTRACE_KILL));
}

PROBE(ptrace_debugger_ends) {
  MUST(prctl(PR_SET_CHILD_SUBREAPER, 1));
  for (const long options : {0L, long{PTRACE_O_EXITKILL}}) {
    const Event ended;
    InChild([&] {
      Traced(options, [&] {
        ended.Await();
        _exit(4);
      });
    });
    ended.Post();
    SHOW(Next(-1));
  }
}

PROBE(ptrace_many_threads_attached_and_detached) {
  // As LeakSanitizer does, to threads that are busy with the sentry.
  auto* tids = static_cast<volatile pid_t*>(
      mmap(nullptr, kPageSize, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const Event ready;
  const pid_t child = Fork([&] {
    for (int i = 0; i < 3; ++i) {
      StartThread([&, i] {
        tids[i] = gettid();
        ready.Post();
        while (Opened(open("seed", i == 0 ? O_RDONLY : O_PATH)) == 0) {
        }
        _exit(1);
      });
    }
    SleepForever();
  });
  for (int i = 0; i < 3; ++i) ready.Await();
  int stops = 0;
  for (int round = 0; round < 150; ++round) {
    const pid_t tid = tids[round % 3];
    MUST(Ask(PTRACE_ATTACH, tid));
    if (NextStatus(tid) == W_STOPCODE(SIGSTOP) && SignalOf(tid) != "EINVAL") ++stops;
    MUST(Ask(PTRACE_DETACH, tid));
  }
  SHOW(stops);
  MUST(kill(child, SIGTERM));
  SHOW(Wait(child, WUNTRACED));
}

PROBE(ptrace_every_call_has_two_stops) {
  const pid_t child = Traced(PTRACE_O_TRACESYSGOOD, [] {
    for (int round = 0; round < 200; ++round)
      close(open("seed", round % 2 == 0 ? O_RDONLY : O_PATH));
  });
  int stops = 0;
  while (Ask(PTRACE_SYSCALL, child) == 0 && NextStatus(child) == W_STOPCODE(kCallStop)) ++stops;
  SHOW(stops);
}

PROBE(ptrace_reports_each_thing_once) {
  int repeated = 0;
  for (int round = 0; round < 100; ++round) {
    const pid_t child = Fork(SleepForever);
    MUST(Ask(PTRACE_ATTACH, child));
    NextStatus(child);
    MUST(kill(child, SIGKILL));
    Ask(PTRACE_CONT, child);
    NextStatus(child);
    if (waitpid(-1, nullptr, __WALL | WNOHANG) >= 0) ++repeated;
  }
  SHOW(repeated);
  const pid_t child = Traced(0, [] {});
  SHOW(Resume(child, PTRACE_DETACH, SIGKILL));

  const pid_t stopping = Traced(0, [] { (void)raise(SIGSTOP); });
  SHOW(Resume(stopping));
  SHOW(Resume(stopping, PTRACE_CONT, SIGSTOP));
  SHOW(waitpid(stopping, nullptr, WUNTRACED | WNOHANG));
  SHOW(Resume(stopping, PTRACE_KILL));
}

PROBE(ptrace_refuses_a_dead_leader) {
  const pid_t child = Fork([] {
    StartThread(SleepForever);
    syscall(SYS_exit, 0);
  });
  while (!Field(ProcOf(child, "status"), "State").starts_with("Z")) usleep(1000);
  SHOW(Ask(PTRACE_SEIZE, child));
  MUST(kill(child, SIGKILL));
  SHOW(Wait(child));
}

long Copy(long call, pid_t pid, std::vector<iovec> local, std::vector<iovec> remote,
          long flags = 0) {
  return syscall(call, pid, local.data(), local.size(), remote.data(), remote.size(), flags);
}

PROBE(other_memory) {
  char* edge = AtPageEnd("abcdef");
  const Event written;
  const pid_t child = Fork([&] {
    written.Await();
    SHOW(std::string(edge, 6));
  });
  std::string into(8, '.');
  SHOW(Copy(SYS_process_vm_readv, child, {{into.data(), 1}, {&into[2], 6}},
            {{edge + 4, 2}, {edge, 100}}));
  SHOW(into);
  SHOW(Copy(SYS_process_vm_readv, child, {{into.data(), 8}}, {{edge, 8}}));
  SHOW(Copy(SYS_process_vm_readv, child, {{into.data(), 8}}, {{Bad(), 8}}));
  SHOW(Copy(SYS_process_vm_readv, child, {{Bad(), 2}}, {{edge, 2}}));
  SHOW(Copy(SYS_process_vm_readv, child, {{into.data(), 8}}, {{edge, 2}}, 1));
  SHOW(Copy(SYS_process_vm_readv, 0x3ffffff, {{into.data(), 8}}, {{edge, 2}}));
  SHOW(Copy(SYS_process_vm_readv, 0x3ffffff, {}, {{edge, 2}}));
  into = "XYZ";
  SHOW(Copy(SYS_process_vm_writev, child, {{into.data(), 3}}, {{edge + 1, 3}}));
  written.Post();
  Report({__FILE__, __LINE__, "child"}, Wait(child));
}

PROBE(other_descriptors) {
  MakeFile("file", "0123456789");
  const int file = MUST(open("file", O_RDONLY));
  const pid_t child = Fork(SleepForever);
  const long pidfd = MUST(syscall(SYS_pidfd_open, child, 0));
  const auto copy = static_cast<int>(MUST(syscall(SYS_pidfd_getfd, pidfd, file, 0)));
  SHOW(Get(copy, 4));
  SHOW(Get(file, 4));
  SHOW(fcntl(copy, F_GETFD));
  SHOW(Target(ProcFd(copy)));
  SHOW(syscall(SYS_pidfd_getfd, pidfd, kClosedFd, 0));
  SHOW(syscall(SYS_pidfd_getfd, file, file, 0));
  SHOW(syscall(SYS_kcmp, getpid(), child, KCMP_FILE, copy, file));
  SHOW(syscall(SYS_kcmp, getpid(), child, KCMP_FILES, 0, 0) > 0);
  SHOW(syscall(SYS_kcmp, getpid(), child, KCMP_FS, 0, 0) > 0);
  InThread([] { SHOW(syscall(SYS_kcmp, getpid(), gettid(), KCMP_FS, 0, 0)); });
  MUST(kill(child, SIGKILL));
  SHOW(Wait(child));
  SHOW(syscall(SYS_pidfd_getfd, pidfd, file, 0));
}

PROBE(other_signalled_by_descriptor) {
  for (const bool by_folder : {false, true}) {
    const pid_t child = Fork(SleepForever);
    const long fd = MUST(by_folder ? open(ProcOf(child, "").c_str(), O_DIRECTORY)
                                   : syscall(SYS_pidfd_open, child, 0));
    SHOW(syscall(SYS_pidfd_send_signal, fd, SIGTERM, nullptr, 0));
    SHOW(Wait(child));
    SHOW(syscall(SYS_pidfd_send_signal, fd, SIGTERM, nullptr, 0));
  }
  SHOW(syscall(SYS_pidfd_send_signal, MUST(open("/proc/sys", O_DIRECTORY)), 0, nullptr, 0));
}

PROBE(root_inspects_only_its_own) {
  for (const uid_t user : {kAlice, kBob}) {
    for (const int dumpable : {0, 1}) {
      const Context context(Join({Outcome(user), Outcome(dumpable)}));
      InChild([=] {
        const Event ready;
        const Event done;
        const pid_t child = Fork([&] {
          Become(user, kStaff);
          MUST(prctl(PR_SET_DUMPABLE, dumpable));
          ready.Post();
          done.Await();
        });
        ready.Await();
        Become(kAlice, kStaff);
        long copy = 0;
        SHOW(Copy(SYS_process_vm_readv, child, {{&copy, 8}}, {{const_cast<long*>(&word), 8}}));
        SHOW(Opened(open(ProcOf(child, "mem").c_str(), O_RDONLY)));
        SHOW(Opened(syscall(SYS_pidfd_getfd, MUST(syscall(SYS_pidfd_open, child, 0)), 1, 0)));
        SHOW(Ask(PTRACE_SEIZE, child));
        rlimit limit{};
        SHOW(prlimit(child, RLIMIT_CORE, nullptr, &limit));
        SHOW(setpriority(PRIO_PROCESS, child, 19));
        const sched_param none{};
        SHOW(sched_setparam(child, &none));
        done.Post();
        SHOW(Wait(child));
      });
    }
  }
}

}  // namespace
}  // namespace picket::probes
