// What tasks share and inherit, and their settings.

#include <sched.h>
#include <sys/prctl.h>

#include "tests/probes/harness/files.h"
#include "tests/probes/harness/tasks.h"

namespace picket::probes {
namespace {

std::string Place() {
  const mode_t mask = umask(0);
  umask(mask);
  return Cwd() + " " + Octal(mask);
}

// Runs `body` in a process made by clone with these flags.
std::string InClone(int flags, int (*body)(void*)) {
  std::vector<char> stack(1 << 18);
  return Wait(MUST(clone(body, stack.data() + stack.size(), flags, nullptr)), __WALL);
}

int Move(void* /*unused*/) {
  umask(umask(0) + 1);
  return chdir("seed") < 0 ? chdir("..") : 0;
}

PROBE(process_directory_and_umask) {
  InChild([] { SHOW((Move(nullptr), Place())); });
  SHOW(Place());
  InThread([] { Move(nullptr); });
  SHOW(Place());
  for (const int flags : {SIGCHLD, SIGCHLD | CLONE_FS, SIGCHLD | CLONE_VM | CLONE_VFORK,
                          SIGCHLD | CLONE_FILES, 0, CLONE_FS | CLONE_UNTRACED}) {
    const Context context(Hex(flags));
    SHOW(InClone(flags, Move));
    SHOW(Place());
  }
  InThread([] {
    SHOW(unshare(CLONE_FS));
    SHOW((Move(nullptr), Place()));
  });
  SHOW(Place());
}

// The child's copy dates from the fork, however late the child first runs.
PROBE(process_fork_takes_a_snapshot) {
  MUST(chdir("seed"));
  int faithful = 0;
  for (int round = 0; round < 50; ++round) {
    const pid_t child = Fork([] { _exit(access("file", F_OK) == 0 && umask(0) == 022 ? 0 : 1); });
    MUST(chdir("dir"));
    umask(077);
    faithful += Wait(child) == "exit 0" ? 1 : 0;
    MUST(chdir(".."));
    umask(022);
  }
  SHOW(faithful);
}

PROBE(process_descriptor_tables) {
  const auto open_directory = [](void*) { return open("seed/dir", O_RDONLY); };
  SHOW(InClone(SIGCHLD, open_directory));
  SHOW(Describe(3));
  SHOW(InClone(SIGCHLD | CLONE_FILES, open_directory));
  SHOW(Describe(3));
  InThread([] {
    SHOW(unshare(CLONE_FILES));
    SHOW(dup2(open("seed/empty", O_RDONLY), 3));
    SHOW(faccessat(3, "inner", F_OK, 0));
  });
  SHOW(faccessat(3, "inner", F_OK, 0));
}

PROBE(process_outlives_its_main_thread) {
  InChild([] {
    const pthread_t main_thread = pthread_self();
    StartThread([main_thread] {
      pthread_join(main_thread, nullptr);
      const int directory = open("seed", O_RDONLY);
      SHOW(Rest(openat(directory, "file", O_RDONLY)));
      SHOW(Describe(directory));
      SHOW(Exec("program"));
    });
    syscall(SYS_exit, 0);
  });
}

PROBE(process_settings) {
  char name[16] = {};
  SHOW((prctl(PR_GET_NAME, name), name));
  SHOW(prctl(PR_SET_NAME, "a name of more than fifteen bytes"));
  InThread([&] {
    SHOW((prctl(PR_GET_NAME, name), name));
    SHOW(pthread_setname_np(pthread_self(), "worker"));
    SHOW(Content("/proc/thread-self/comm") + Content("/proc/self/comm"));
  });
  SHOW(prctl(PR_SET_NAME, Bad()));
  SHOW(prctl(PR_GET_DUMPABLE));
  SHOW(prctl(PR_SET_DUMPABLE, 2));
  SHOW(prctl(PR_SET_DUMPABLE, 0));
  InChild([] { SHOW(Outcome(prctl(PR_GET_DUMPABLE)) + Content("seed/file")); });
  SHOW(prctl(PR_SET_DUMPABLE, 1));
  SHOW(prctl(PR_SET_NO_NEW_PRIVS, 0, 0, 0, 0));
  SHOW(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  SHOW(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0));
  SHOW(prctl(PR_SET_PDEATHSIG, 99));
  SHOW(prctl(9999));
  SHOW(syscall(9999));
}

PROBE(process_orphans) {
  SHOW(prctl(PR_SET_CHILD_SUBREAPER, 1));
  const Event armed;
  const pid_t parent = Fork([&] {
    Fork([&] {
      MUST(prctl(PR_SET_PDEATHSIG, SIGUSR1));
      armed.Post();
      SleepForever();
    });
    armed.Await();
  });
  SHOW(Wait(parent));
  SHOW(Wait(-1));
  SHOW(Wait(-1));
  (void)signal(SIGCHLD, SIG_IGN);
  SHOW(Wait(Fork([] {})));
}

// The kill lands anywhere: in an exec by a thread, or while the sentry is making one act for it.
PROBE(process_killed_at_any_moment) {
  int killed = 0;
  for (int round = 0; round < 150; ++round) {
    ArmWatchdog();
    const pid_t child = Fork([round] {
      StartThread(SleepForever);
      if (round % 2 == 0) StartThread([] { execlp("sleep", "sleep", "100", nullptr); });
      while (true) close(open("seed", O_PATH));
    });
    usleep(200 + round * 13);
    MUST(kill(child, SIGKILL));
    if (Wait(child).find("exit") == std::string::npos) ++killed;
  }
  SHOW(killed);
}

}  // namespace
}  // namespace picket::probes
