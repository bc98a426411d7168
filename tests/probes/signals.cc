// Signals: they interrupt the calls that Linux lets them interrupt, and no others.

#include <poll.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/uio.h>

#include <cstdio>

#include "tests/probes/harness/files.h"
#include "tests/probes/harness/tasks.h"

namespace picket::probes {
namespace {

constexpr long kFiveKilohertz = 200;  // Microseconds.

// Every call fails if it is run twice, or if the one before it was not run at all.
int ChangeFiveTimes() {
  if (mkdir("busy", 0755) < 0 || Opened(open("busy/a", O_CREAT | O_EXCL | O_WRONLY, 0644)) < 0 ||
      rename("busy/a", "busy/b") < 0 || unlink("busy/b") < 0) {
    return -1;
  }
  return rmdir("busy");
}

// Stops at the first failure, and names it.
template <typename Step>
std::string Repeat(int times, Step step) {
  for (int round = 0; round < times; ++round) {
    if (round % 100 == 0) ArmWatchdog();
    if (step() < 0) return Error();
  }
  return "no failure";
}

PROBE(signals_100000_calls_under_a_timer) {
  // In memory: on a disk, nearly all the time would go to the file system.
  const std::string folder = "/dev/shm/picket-probe-" + std::to_string(getpid());
  MUST(mkdir(folder.c_str(), 0700));
  MUST(chdir(folder.c_str()));
  const Ticker ticker(0, nullptr, kFiveKilohertz);
  SHOW(Repeat(20'000, ChangeFiveTimes));
  SHOW(signals_seen > 0);
  SHOW(open(".", O_RDONLY));
  SHOW(rmdir(folder.c_str()));
}

PROBE(signals_mixed_calls_under_a_timer) {
  const Ticker ticker(0, nullptr, kFiveKilohertz);
  const int log = MUST(open("seed/file", O_WRONLY | O_APPEND));
  SHOW(Repeat(300, [&] { return Put(log, "x") < 0 ? -1 : ChangeFiveTimes(); }));
  SHOW(Describe(log));
  SHOW(Repeat(50, [] { return Names("many").size() == 300 ? 0 : -1; }));
  SHOW(Repeat(100, [] { return Wait(Fork([] {})) == "exit 0" ? 0 : -1; }));
  SHOW(Repeat(20, [] { return Run("program", "nothing") == "exit 7" ? 0 : -1; }));
  SHOW(Wait(-1));
  SHOW(open(".", O_RDONLY));
}

PROBE(signals_handlers_make_calls) {
  static volatile sig_atomic_t failures = 0;
  const Ticker ticker(0, nullptr, 1000);
  (void)signal(SIGALRM, [](int) {
    // A handler slower than the timer would otherwise starve the loop.
    signals_seen = signals_seen + 1;
    if (signals_seen > 200) return;
    const int saved = errno;
    if (mkdir("inner", 0755) < 0 || rmdir("inner") < 0) failures = failures + 1;
    errno = saved;
  });
  SHOW(Repeat(300, ChangeFiveTimes));
  SHOW(failures);
}

PROBE(signals_interrupt_waits) {
  int ends[2];
  MUST(pipe(ends));
  const pid_t child = Fork(SleepForever);
  {
    const Ticker ticker(0);
    SHOW(Get(ends[0]));
    SHOW(waitpid(child, nullptr, 0));
  }
  const Event ticked;
  const pid_t writer = Fork([&] { ticked.Await(), Put(ends[1], "late"); });
  const Ticker ticker(SA_RESTART, &ticked);
  SHOW(Get(ends[0]));
  SHOW(Wait(writer));
  epoll_event event{};
  timespec time{.tv_sec = 10};
  SHOW(pause());
  SHOW(poll(nullptr, 0, -1));
  SHOW(epoll_wait(epoll_create1(0), &event, 1, -1));
  SHOW(nanosleep(&time, &time));
  SHOW(time.tv_sec > 0);
  SHOW((kill(child, SIGKILL), Wait(child)));
}

PROBE(signals_ignored_cut_no_transfer_short) {
  constexpr size_t kSize = 1 << 20;
  std::string bytes(kSize, '\0');
  for (size_t i = 0; i < kSize; ++i) bytes[i] = static_cast<char>(i % 251);
  int ends[2];
  MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
  const pid_t self = getpid();
  const pid_t reader = Fork([&] {
    std::string got(kSize, '\0');
    for (int round = 0; round < 4; ++round) {
      for (size_t at = 0; at < kSize;
           at += MUST(read(ends[1], &got[at], std::min<size_t>(kSize - at, 50'000)))) {
        kill(self, SIGWINCH);
        usleep(200);
      }
      if (got != bytes) _exit(1);
    }
    for (size_t at = 0; at < 40; at += MUST(write(ends[1], &bytes[at], 10))) {
      kill(self, SIGWINCH);
      usleep(2000);
    }
    while (kill(self, SIGWINCH) == 0 && !ReadableWithin(ends[1], 2)) {
    }
  });
  iovec parts[] = {{bytes.data(), 300'000}, {nullptr, 0}, {&bytes[300'000], kSize - 300'000}};
  const msghdr message{.msg_iov = parts, .msg_iovlen = 3};
  SHOW(write(ends[0], bytes.data(), kSize));
  SHOW(send(ends[0], bytes.data(), kSize, 0));
  SHOW(writev(ends[0], parts, 3));
  SHOW(sendmsg(ends[0], &message, 0));
  SHOW(recv(ends[0], bytes.data(), 40, MSG_WAITALL));
  const timeval moment{.tv_usec = 40'000};
  MUST(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &moment, sizeof moment));
  SHOW(read(ends[0], bytes.data(), 1));
  MUST(write(ends[0], "x", 1));
  SHOW(Wait(reader));
}

// Whatever a process is doing when it is killed, its children run on and the rest are unharmed.
PROBE(signals_kill_during_fork_and_exec) {
  const pid_t busy = Fork([] {
    while (true) close(open("seed", O_PATH));
  });
  int orphans_ended = 0;
  for (int round = 0; round < 300; ++round) {
    ArmWatchdog();
    int ends[2];
    MUST(pipe(ends));
    const pid_t victim = Fork([round] {
      if (round % 2 == 0) execl("/usr/bin/env", "env", "env", "env", "env", "true", nullptr);
      while (true) {
        if (fork() == 0) _exit(0);
        wait(nullptr);
      }
    });
    close(ends[1]);
    usleep(round * 13);
    MUST(kill(victim, SIGKILL));
    Wait(victim);
    orphans_ended += ReadableWithin(ends[0], 4000) ? 1 : 0;
    close(ends[0]);
  }
  SHOW(orphans_ended);
  SHOW((kill(busy, SIGKILL), Wait(busy)));
}

PROBE(signals_ignored_disturb_nothing) {
  const pid_t self = getpid();
  (void)signal(SIGUSR1, SIG_IGN);
  const pid_t pest = Fork([&] {
    while (true) {
      for (const int signal : {SIGUSR1, SIGWINCH, SIGCHLD, SIGURG}) kill(self, signal);
      usleep(2000);
    }
  });
  const int poller = MUST(epoll_create1(0));
  epoll_event event{.events = EPOLLIN};
  sigset_t none;
  sigemptyset(&none);
  const timespec moment{.tv_nsec = 40'000'000};
  SHOW(epoll_wait(poller, &event, 1, 40));
  SHOW(epoll_pwait(poller, &event, 1, 40, &none));
  SHOW(sigtimedwait(&none, nullptr, &moment));
  SHOW(nanosleep(&moment, nullptr));
  SHOW(poll(nullptr, 0, 40));
  const int timer = MUST(timerfd_create(CLOCK_MONOTONIC, 0));
  const itimerspec soon{.it_value = moment};
  MUST(timerfd_settime(timer, 0, &soon, nullptr));
  MUST(epoll_ctl(poller, EPOLL_CTL_ADD, timer, &event));
  SHOW(epoll_wait(poller, &event, 1, -1));
  SHOW((kill(pest, SIGKILL), Wait(pest)));
}

PROBE(signals_stop_and_continue) {
  for (const int signal : {SIGSTOP, SIGTSTP, SIGTTIN}) {
    const Event question;
    const Event answer;
    const pid_t job = Fork([&] {
      MUST(setpgid(0, 0));
      StartThread([&] {
        while (true) answer.Post(), question.Await();
      });
      while (true) MUST(access("seed", F_OK));
    });
    answer.Await();
    SHOW((killpg(job, signal), Wait(job, WUNTRACED)));
    SHOW(Field("/proc/" + std::to_string(job) + "/status", "State"));
    SHOW((question.Post(), answer.PostedSoon()));
    SHOW(Wait(job, WUNTRACED | WNOHANG));
    SHOW((killpg(job, SIGCONT), Wait(job, WCONTINUED)));
    answer.Await();
    SHOW((kill(job, signal), Wait(job, WUNTRACED)));
    SHOW((kill(job, SIGTERM), Wait(job, WNOHANG)));
    SHOW((kill(job, SIGCONT), Wait(job)));
  }
}

PROBE(signals_stops_amid_calls) {
  const Event done;
  const pid_t worker = Fork([&] {
    std::string result = "no failure";
    while (result == "no failure" && !done.Posted()) result = Repeat(5, ChangeFiveTimes);
    SHOW(result);
  });
  SHOW(Repeat(100, [&] {
    usleep(300);
    return (kill(worker, SIGSTOP), Wait(worker, WUNTRACED)) == "stopped by STOP"
               ? kill(worker, SIGCONT)
               : -1;
  }));
  done.Post();
  SHOW(Wait(worker));
}

PROBE(signals_carry_their_origin) {
  sigset_t all;
  sigfillset(&all);
  MUST(sigprocmask(SIG_BLOCK, &all, nullptr));
  const pid_t self = getpid();
  const pid_t child = Fork([&] {
    for (int value = 1; value <= 3; ++value) sigqueue(self, SIGRTMIN, {.sival_int = value});
    kill(self, SIGUSR1);
    _exit(5);
  });
  SHOW(Wait(child));
  const int fd = MUST(signalfd(-1, &all, SFD_NONBLOCK));
  for (signalfd_siginfo info{}; read(fd, &info, sizeof info) > 0;) {
    SHOW(Join({Outcome(info.ssi_signo), std::to_string(info.ssi_code), Outcome(info.ssi_int),
               Outcome(info.ssi_status)}));
    SHOW(static_cast<pid_t>(info.ssi_pid) == child);
    SHOW(info.ssi_uid == getuid());
  }
}

// Among them the signals that tracing and seccomp use.
PROBE(signals_reach_the_guest) {
  for (const int signal : {SIGTRAP, SIGSYS, SIGSEGV, SIGABRT, SIGPIPE, SIGCONT}) {
    const Context context(std::to_string(signal));
    InChild([&] { (void)raise(signal); });
    InChild([&] {
      CountSignal(signal, 0);
      SHOW((raise(signal), signals_seen));
    });
  }
  InChild([] { *Bad<volatile char>() = 0; });
  InChild([] { __builtin_trap(); });
  InChild([] { asm volatile("int3"); });
}

PROBE(signals_reader_leaves_during_a_write) {
  (void)signal(SIGPIPE, SIG_IGN);
  int ends[2];
  MUST(pipe(ends));
  const pid_t reader = Fork([&] { ReadableWithin(ends[0], -1); });
  close(ends[0]);
  const std::string bytes(1 << 22, 'x');
  const ssize_t written = Put(ends[1], bytes);
  SHOW(written > 0 && written < std::ssize(bytes));
  SHOW(Put(ends[1], bytes));
  SHOW(Wait(reader));
}

}  // namespace
}  // namespace picket::probes
