// flock, POSIX record locks and open file description locks.

#include <sys/file.h>

#include <cstdio>

#include "tests/probes/harness/files.h"
#include "tests/probes/harness/tasks.h"

namespace picket::probes {
namespace {

int Lock(int fd, int command, short type, off_t start = 0, off_t length = 0) {
  struct flock lock {
    .l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length
  };
  return fcntl(fd, command, &lock);
}

std::string Blocker(int fd, int command, pid_t expected_holder) {
  struct flock lock {
    .l_type = F_WRLCK
  };
  if (fcntl(fd, command, &lock) < 0) return Error();
  if (lock.l_type == F_UNLCK) return "none";
  return Join({lock.l_type == F_RDLCK ? "read" : "write", std::to_string(lock.l_start),
               std::to_string(lock.l_len), lock.l_pid == expected_holder ? "holder" : "stranger"});
}

struct Kind {
  const char* name;
  int (*take)(int fd, bool exclusive, bool wait);
};

constexpr Kind kKinds[] = {
    {"flock",
     [](int fd, bool exclusive, bool wait) {
       return flock(fd, (exclusive ? LOCK_EX : LOCK_SH) | (wait ? 0 : LOCK_NB));
     }},
    {"POSIX",
     [](int fd, bool exclusive, bool wait) {
       return Lock(fd, wait ? F_SETLKW : F_SETLK, exclusive ? F_WRLCK : F_RDLCK);
     }},
    {"OFD",
     [](int fd, bool exclusive, bool wait) {
       return Lock(fd, wait ? F_OFD_SETLKW : F_OFD_SETLK, exclusive ? F_WRLCK : F_RDLCK);
     }},
};

// Tries an exclusive lock from another process.
void Contend(const Kind& kind, const char* path, int line = __builtin_LINE()) {
  Wait(Fork([&] {
    Show({__FILE__, line, "a rival's lock"}, kind.take(MUST(open(path, O_RDWR)), true, false));
  }));
}

// Each kind gets a file that has not been touched before.
void ForEachKind(void (*body)(const Kind& kind, const char* path)) {
  const char* paths[] = {"seed/file", "seed/other", "seed/linked"};
  for (size_t index = 0; index < std::size(kKinds); ++index) {
    const Context context(kKinds[index].name);
    body(kKinds[index], paths[index]);
  }
}

PROBE(locks_held_across_first_write) {
  ForEachKind([](const Kind& kind, const char* path) {
    const int fd = MUST(open(path, O_RDONLY));
    SHOW(Get(fd, 1));
    SHOW(kind.take(fd, true, false));
    SHOW(kind.take(fd, false, false));
    InChild([&] { Append(path, "more"); });
    Contend(kind, path);
    SHOW(Rest(fd));
    SHOW(rename(path, "moved"));
    Contend(kind, "moved");
    close(fd);
    Contend(kind, "moved");
  });
}

PROBE(locks_on_shared_read_only_descriptors) {
  ForEachKind([](const Kind& kind, const char* path) {
    const int fd = MUST(open(path, O_RDONLY));
    const int copy = MUST(dup(fd));
    InChild([&] { SHOW(kind.take(fd, false, true)); });
    close(fd);
    Contend(kind, path);
    close(copy);
    Contend(kind, path);
  });
}

PROBE(locks_owners) {
  ForEachKind([](const Kind& kind, const char* path) {
    const int fd = MUST(open(path, O_RDWR));
    const int second = MUST(open(path, O_RDWR));
    SHOW(kind.take(fd, true, false));
    SHOW(kind.take(second, true, false));
    InThread([&] { SHOW(kind.take(fd, true, false)); });
    InChild([&] { SHOW(kind.take(fd, true, false)); });
    for (const Kind& other : kKinds) Contend(other, path);
    SHOW(Describe(path) + " " + Outcome(access(path, R_OK)) + " " + Outcome(chmod(path, 0600)));
    SHOW(Opened(open(path, O_PATH)));
    Contend(kind, path);
    close(second);
    Contend(kind, path);
  });
}

PROBE(locks_wait) {
  ForEachKind([](const Kind& kind, const char* path) {
    const Event held;
    const Event got;
    const pid_t holder = Fork([&] {
      MUST(kind.take(open(path, O_RDWR), true, true));
      held.Post();
      SleepForever();
    });
    held.Await();
    const int fd = MUST(open(path, O_RDONLY));
    {
      const Ticker ticker(0);
      SHOW(kind.take(fd, false, true));
    }
    const pid_t doomed = Fork([&] { kind.take(open(path, O_RDWR), true, true); });
    std::string result;
    const pthread_t thread = StartThread([&] {
      result = Outcome(kind.take(fd, false, true));
      got.Post();
    });
    SHOW(got.PostedSoon());
    SHOW((kill(doomed, SIGTERM), Wait(doomed)));
    SHOW((kill(holder, SIGKILL), Wait(holder)));
    pthread_join(thread, nullptr);
    SHOW(result);
    Contend(kind, path);
  });
}

PROBE(locks_wait_restarts) {
  ForEachKind([](const Kind& kind, const char* path) {
    const Event held;
    const Event ticked;
    const pid_t holder = Fork([&] {
      MUST(kind.take(open(path, O_RDONLY), false, true));
      held.Post();
      ticked.Await();
    });
    held.Await();
    const Ticker ticker(SA_RESTART, &ticked);
    SHOW(kind.take(open(path, O_RDWR), true, true));
    SHOW(Wait(holder));
  });
}

PROBE(locks_ranges) {
  const int fd = MUST(open("seed/file", O_RDWR));
  const pid_t self = getpid();
  const auto look = [&] {
    InChild([&] {
      SHOW(Blocker(fd, F_GETLK, self));
      SHOW(Lock(fd, F_SETLK, F_WRLCK, 0, 100));
      SHOW(Lock(fd, F_SETLK, F_RDLCK, 105, 1));
    });
  };
  SHOW(Lock(fd, F_SETLK, F_WRLCK, 100, 10));
  SHOW(Blocker(fd, F_GETLK, self));
  SHOW(Blocker(fd, F_OFD_GETLK, self));
  look();
  SHOW(Lock(fd, F_SETLK, F_UNLCK, 100, 3));
  SHOW(Lock(fd, F_SETLK, F_RDLCK, 110, -7));
  look();
  SHOW(Lock(fd, F_SETLK, F_UNLCK));
  SHOW(Lock(fd, F_OFD_SETLK, F_WRLCK, 50));
  SHOW(Blocker(fd, F_GETLK, -1));
  SHOW(Lock(fd, F_SETLK, 9));
  SHOW(Lock(fd, F_SETLK, F_RDLCK, -1));
  SHOW(Lock(kClosedFd, F_SETLK, F_RDLCK));
  SHOW(fcntl(fd, F_SETLK, Bad()));
  SHOW(Lock(open("seed/other", O_WRONLY), F_SETLK, F_RDLCK));
  SHOW(flock(fd, 0));
  SHOW(flock(kClosedFd, LOCK_SH));
}

PROBE(locks_on_directories) {
  InOldAndNewTree([] {
    const int first = MUST(open("dir", O_RDONLY));
    SHOW(flock(first, LOCK_EX));
    MUST(mkdir("dir/new", 0755));
    MUST(rename("dir", "moved"));
    const int second = MUST(open("moved", O_RDONLY));
    SHOW(flock(second, LOCK_SH | LOCK_NB));
    SHOW(flock(open("empty", O_RDONLY), LOCK_EX | LOCK_NB));
    SHOW(flock(first, LOCK_UN));
    SHOW(flock(second, LOCK_SH | LOCK_NB));
  });
}

}  // namespace
}  // namespace picket::probes
