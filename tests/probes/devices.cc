// /dev: the simple devices, shared memory and terminals.

#include <semaphore.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <termios.h>

#include <cstdlib>

#include "tests/probes/harness/files.h"
#include "tests/probes/harness/tasks.h"

namespace picket::probes {
namespace {

struct Terminal {
  int master;
  std::string path;
};

Terminal NewTerminal() {
  const int master = MUST(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
  MUST(grantpt(master));
  MUST(unlockpt(master));
  char path[64];
  MUST(-ptsname_r(master, path, sizeof path));
  Mask(path, "$TERMINAL");
  return {master, path};
}

std::string Line(int fd) {
  std::string line;
  for (char byte = 0; byte != '\n'; line += byte) {
    if (read(fd, &byte, 1) != 1) return line + Error();
  }
  return line;
}

// Starts a session that the terminal controls.
int Adopt(const Terminal& terminal) {
  close(terminal.master);
  MUST(setsid());
  return MUST(open(terminal.path.c_str(), O_RDWR));
}

PROBE(devices_simple) {
  for (const std::string name : {"null", "zero", "full", "random", "urandom"}) {
    const Context context(name);
    const std::string path = "/dev/" + name;
    const int fd = MUST(open(path.c_str(), O_RDWR | O_CREAT | O_TRUNC, 0600));
    const struct stat status = StatusOf(fd);
    SHOW(Describe(fd));
    SHOW(Outcome(major(status.st_rdev)) + ":" + Outcome(minor(status.st_rdev)));
    SHOW(SameFile(status, StatusOf(path)));
    SHOW(Target(ProcFd(fd)));
    SHOW(name.ends_with("random") ? Outcome(Get(fd, 16) != Get(fd, 16) ? 1 : 0) : Get(fd, 4));
    if (!name.ends_with("random")) SHOW(Put(fd, "text"));
    SHOW(ftruncate(fd, 0));
    SHOW(isatty(fd));
    SHOW(access(path.c_str(), R_OK | W_OK));
    SHOW(Put(open(path.c_str(), O_RDONLY), "x"));
  }
  SHOW(mmap(nullptr, 1, PROT_WRITE, MAP_PRIVATE, open("/dev/zero", O_RDWR), 0) != MAP_FAILED);
  SHOW(Mode("/dev/null/"));
  SHOW(Mode("/dev/missing"));
  for (const char* link : {"/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr"})
    SHOW(Target(link));
}

PROBE(devices_reopen_descriptors) {
  int input[2];
  int output[2];
  MUST(pipe(input));
  MUST(pipe(output));
  SHOW(Put(open(("/dev/fd/" + std::to_string(input[0])).c_str(), O_WRONLY | O_CLOEXEC), "odd "));
  closefrom(output[1] + 1);
  SHOW(Put(input[1], "relayed"));
  close(input[1]);
  InChild([&] {
    MUST(dup2(input[0], STDIN_FILENO));
    MUST(dup2(output[1], STDOUT_FILENO));
    Exec("/bin/sh", "", {"sh", "-c", "/bin/cat /dev/stdin > /dev/stdout"});
  });
  close(output[1]);
  SHOW(Content("/dev/fd/" + std::to_string(output[0])));
  MUST(dup2(open("seed/file", O_RDONLY), STDIN_FILENO));
  SHOW(Get(STDIN_FILENO, 2));
  SHOW(Content("/dev/stdin"));
  MUST(unlink("seed/file"));
  SHOW(Content("/dev/fd/0"));
  MUST(dup2(open("seed/dir", O_RDONLY), 63));
  SHOW(Content("/dev/fd/63/../other"));
  SHOW(Content("/dev/fd/64"));
}

PROBE(devices_shared_memory) {
  SHOW(Mode("/dev/shm"));
  SHOW(Mode("/tmp"));
  const std::string name = "/picket-probe-" + std::to_string(getpid());
  const int fd = MUST(shm_open(name.c_str(), O_CREAT | O_EXCL | O_RDWR, 0600));
  SHOW(shm_open(name.c_str(), O_CREAT | O_EXCL | O_RDWR, 0600));
  SHOW(ftruncate(fd, sizeof(int)));
  sem_t* turn = sem_open(name.c_str(), O_CREAT | O_EXCL, 0600, 1);
  SHOW(turn != SEM_FAILED);
  const auto count = [&] {
    auto* total = static_cast<int*>(mmap(nullptr, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED,
                                         shm_open(name.c_str(), O_RDWR, 0), 0));
    for (int round = 0; round < 100; ++round) sem_wait(turn), ++*total, sem_post(turn);
  };
  for (const pid_t worker : {Fork(count), Fork(count)}) SHOW(Wait(worker));
  SHOW(Describe("/dev/shm" + name));
  SHOW(sem_unlink(name.c_str()));
  SHOW(shm_unlink(name.c_str()));
  SHOW(Get(fd));
}

PROBE(terminal_pair) {
  const int locked = MUST(open("/dev/ptmx", O_RDWR | O_NOCTTY));
  SHOW(Opened(open(ptsname(locked), O_RDWR | O_NOCTTY)));
  const Terminal terminal = NewTerminal();
  const int slave = MUST(open(terminal.path.c_str(), O_RDWR | O_NOCTTY));
  const int peer = MUST(ioctl(terminal.master, TIOCGPTPEER, O_RDWR | O_NOCTTY));
  for (const int fd : {slave, peer}) {
    char name[64] = {};
    SHOW(ttyname_r(fd, name, sizeof name));
    SHOW(name);
    SHOW(SameFile(StatusOf(fd), StatusOf(terminal.path)));
  }
  SHOW(StatusOf(slave).st_uid == getuid());
  SHOW(fchmod(slave, 0600));
  SHOW(Mode(terminal.path));
  SHOW((" " + List("/dev/pts")).find(" " + terminal.path.substr(sizeof "/dev/pts")) !=
       std::string::npos);
  SHOW(Put(terminal.master, "typo\177ed\n"));
  SHOW(Line(slave));
  SHOW(Line(terminal.master));
  termios settings{};
  SHOW(tcgetattr(slave, &settings));
  cfmakeraw(&settings);
  SHOW(tcsetattr(slave, TCSADRAIN, &settings));
  SHOW((Put(slave, "raw\n"), Line(terminal.master)));
  SHOW(tcflush(slave, TCIOFLUSH));
  SHOW(tcdrain(slave));
  SHOW(tcgetpgrp(slave));
  close(slave);
  close(peer);
  SHOW(Get(terminal.master));
}

PROBE(terminal_becomes_controlling) {
  const Terminal terminal = NewTerminal();
  InChild([&] {
    MUST(setsid());
    SHOW(Opened(open("/dev/tty", O_RDWR)));
    const int slave = MUST(open(terminal.path.c_str(), O_RDWR | O_NOCTTY));
    SHOW(Opened(open("/dev/tty", O_RDWR)));
    InChild([&] { SHOW((open(terminal.path.c_str(), O_RDWR), Opened(open("/dev/tty", O_RDWR)))); });
    SHOW(ioctl(slave, TIOCSCTTY, 0));
    InChild([] { SHOW(Put(open("/dev/tty", O_WRONLY), "inherited\n")); });
    SHOW(Line(terminal.master));
    SHOW(tcgetsid(slave) == getpid());
    (void)signal(SIGHUP, SIG_IGN);
    SHOW(ioctl(slave, TIOCNOTTY));
    SHOW(Opened(open("/dev/tty", O_RDWR)));
  });
}

PROBE(terminal_signals) {
  for (const std::string action : {"interrupt", "resize", "hang up"}) {
    const Context context(action);
    const Terminal terminal = NewTerminal();
    const Event ready;
    const pid_t leader = Fork([&] {
      Adopt(terminal);
      (void)signal(SIGWINCH, [](int number) { _exit(number); });
      Put(open("/dev/tty", O_WRONLY), "ready\n");
      ready.Post();
      SleepForever();
    });
    ready.Await();
    SHOW(Line(terminal.master));
    SHOW(tcgetpgrp(terminal.master) == leader);
    const winsize size{.ws_row = 30, .ws_col = 100};
    if (action == "interrupt") SHOW(Put(terminal.master, "\003"));
    if (action == "resize") SHOW(ioctl(terminal.master, TIOCSWINSZ, &size));
    if (action == "hang up") SHOW(close(terminal.master));
    SHOW(Wait(leader));
    if (action == "resize") SHOW(Get(terminal.master));
  }
}

PROBE(terminal_job_control) {
  const Terminal terminal = NewTerminal();
  InChild([&] {
    const int keyboard = MUST(dup(terminal.master));
    const int slave = Adopt(terminal);
    const pid_t job = Fork([&] {
      MUST(setpgid(0, 0));
      while (true) Put(slave, "got " + Line(slave));
    });
    SHOW(Wait(job, WUNTRACED));
    SHOW(tcsetpgrp(slave, job));
    SHOW((kill(job, SIGCONT), Put(keyboard, "typed\n")));
    SHOW(Line(keyboard));
    SHOW(Line(keyboard));
    SHOW((Put(keyboard, "\032"), Wait(job, WUNTRACED)));
    SHOW((kill(job, SIGKILL), Wait(job)));
  });
}

}  // namespace
}  // namespace picket::probes
