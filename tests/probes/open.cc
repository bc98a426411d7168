// Opening files: flags, descriptor numbers and the limit on them.

#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>

#include "tests/probes/harness/files.h"
#include "tests/probes/harness/seed.h"
#include "tests/probes/harness/tasks.h"

namespace picket::probes {
namespace {

PROBE(open_creates) {
  InOldAndNewTree([] {
    SHOW(Opened(open("dangling", O_CREAT | O_EXCL | O_WRONLY, 0600)));
    SHOW(Describe("absent"));
    SHOW(Opened(open("dangling", O_CREAT | O_WRONLY, 0600)));
    SHOW(Describe("absent"));
    MUST(symlink("../made", "dir/up"));
    MUST(symlink("dir/up", "chain"));
    SHOW(Opened(open("chain", O_CREAT | O_RDONLY, 0640)));
    SHOW(Describe("made"));
    SHOW(Opened(open("file", O_CREAT | O_WRONLY, 0)));
    SHOW(Describe("file"));
    SHOW(Opened(open("typed", O_CREAT, S_IFDIR | 0777)));
    SHOW(Describe("typed"));
    const int sealed = MUST(open("sealed", O_CREAT | O_RDWR, 0));
    SHOW(Put(sealed, "written despite the mode"));
    SHOW(ftruncate(sealed, 7));
    SHOW(Describe(sealed));
    const int reader = MUST(open("read-only", O_CREAT | O_RDONLY, 0644));
    SHOW(Put(reader, "x"));
    Append("read-only", "through another");
    SHOW(Rest(reader));
  });
}

PROBE(open_truncates_and_appends) {
  InOldAndNewTree([] {
    const int first = MUST(open("file", O_WRONLY | O_APPEND));
    const int second = MUST(open("to-file", O_RDWR | O_APPEND));
    SHOW(lseek(first, 0, SEEK_CUR));
    SHOW(Put(first, "1") + Put(second, "2") + Put(first, "3"));
    SHOW(pwrite(second, "4", 1, 0));
    SHOW(Get(first));
    SHOW(fcntl(first, F_SETFL, 0));
    SHOW(pwrite(first, "A", 1, 0));
    SHOW(Content("file"));
    SHOW(Opened(open("file", O_WRONLY | O_TRUNC)));
    SHOW(Put(first, "hole"));
    SHOW(Content("file"));
    const int reader = MUST(open("other", O_RDONLY | O_TRUNC));
    SHOW(Describe(reader));
    SHOW(Put(reader, "x"));
    SHOW(Opened(open("linked", O_WRONLY | O_TRUNC | O_CREAT | O_EXCL, 0)));
    SHOW(Opened(open("linked", O_WRONLY | O_TRUNC | O_DIRECTORY)));
    SHOW(Opened(open("linked", O_PATH | O_TRUNC | O_WRONLY)));
    SHOW(Content("linked2"));
    SHOW(Opened(creat("linked", 0600)));
    SHOW(Describe("linked2"));
  });
}

PROBE(open_status_flags) {
  InOldAndNewTree([] {
    for (const char* path : {"file", "dir", "/dev/null"}) {
      for (const int flags :
           {O_RDONLY, O_NONBLOCK, O_CLOEXEC, O_NOFOLLOW, O_DIRECTORY, O_NOCTTY, O_APPEND, O_WRONLY,
            O_RDWR | O_SYNC, O_WRONLY | O_DSYNC | O_TRUNC, O_RDWR | O_CREAT, O_ACCMODE, 1 << 28}) {
        const Context context(path + (" " + Octal(flags)));
        const int fd = open(path, flags, 0644);
        SHOW(fd < 0 ? Error()
                    : Octal(fcntl(fd, F_GETFL) & ~O_NOFOLLOW) + " " + Outcome(fcntl(fd, F_GETFD)));
        close(fd);
      }
    }
    const int fd = MUST(open("other", O_RDONLY | O_NOATIME));
    SHOW(Octal(fcntl(fd, F_GETFL) & ~O_NOATIME));
    SHOW(fcntl(fd, F_SETFL, O_RDWR | O_NONBLOCK | O_APPEND));
    SHOW(Octal(fcntl(dup(fd), F_GETFL)));
    SHOW(Put(fd, "x"));
    const int neither = MUST(open("other", O_ACCMODE));
    SHOW(Get(neither));
    SHOW(Put(neither, "x"));
  });
}

PROBE(open_lowest_number) {
  for (int round = 0; round < 3; ++round) SHOW(open("seed/file", O_RDONLY));
  close(4);
  SHOW(open("seed/dir", O_RDONLY));
  close(3);
  SHOW(open("seed/missing", O_RDONLY));
  SHOW(open("seed/dir", O_PATH));
  SHOW(open("seed/file", O_RDWR));
  SHOW(open("/proc/self/status", O_RDONLY));
  close(STDIN_FILENO);
  SHOW(open("seed/other", O_RDONLY));
  SHOW(fcntl(4, F_DUPFD_CLOEXEC, 100));
  SHOW(fcntl(4, F_NOTIFY, DN_MULTISHOT));
  SHOW(fcntl(99, F_NOTIFY, 0));
  SHOW(dup3(3, 5, O_CLOEXEC));
  SHOW(Describe(5));
  SHOW(ioctl(5, FIONCLEX));
  SHOW(fcntl(5, F_GETFD));
  SHOW(close_range(3, 99, 0));
  SHOW(Describe(5));
  SHOW(Opened(openat(100, "inner", O_RDONLY)));
  SHOW(open("seed/file", O_RDONLY));
}

PROBE(open_at_the_descriptor_limit) {
  InOldAndNewTree([] {
    InChild([] {
      MUST(mkfifo("fifo", 0600));
      // Taking a descriptor by ptrace needs room above the soft limit: see docs/architecture.md.
      const rlimit limit{.rlim_cur = 8, .rlim_max = 10};
      MUST(setrlimit(RLIMIT_NOFILE, &limit));
      for (int round = 0; round < 6; ++round) SHOW(open("other", O_RDONLY));
      SHOW(open("made", O_CREAT | O_WRONLY, 0644));
      SHOW(open("dangling", O_CREAT | O_WRONLY, 0644));
      SHOW(open("file", O_WRONLY | O_TRUNC));
      SHOW(open("dir", O_RDONLY));
      SHOW(open("dir", O_PATH));
      SHOW(open("dir", O_TMPFILE | O_RDWR, 0600));
      // Linux itself gives either, by its version.
      SHOW(open("", O_RDONLY) < 0 && (errno == ENOENT || errno == EMFILE));
      SHOW(open("fifo", O_RDONLY));
      SHOW(mkdir("needs-no-descriptor", 0755));
      SHOW(Describe(7));
      close(5);
      SHOW(open("other", O_RDWR));
      SHOW(pwrite(5, "G", 1, 0));
      SHOW(Get(7));
    });
    SHOW(List("."));
    SHOW(Content("file"));
  });
}

PROBE(open_exclusive_has_one_winner) {
  constexpr int kRounds = 100;
  const Event start;
  pid_t racers[3];
  for (pid_t& racer : racers) {
    racer = Fork([&] {
      start.Await();
      for (int round = 0; round < kRounds; ++round) {
        const std::string name = "seed/empty/" + std::to_string(round);
        if (Opened(open(name.c_str(), O_CREAT | O_EXCL, 0644)) == 0) Append("seed/file", "+");
        if (mkdir((name + "d").c_str(), 0755) == 0) Append("seed/other", "+");
      }
    });
  }
  for ([[maybe_unused]] const pid_t racer : racers) start.Post();
  for (const pid_t racer : racers) SHOW(Wait(racer));
  SHOW(Describe("seed/file"));
  SHOW(Describe("seed/other"));
  SHOW(Describe("seed/empty"));
}

PROBE(open_then_move_data) {
  InOldAndNewTree([] {
    const int from = MUST(open("file", O_RDONLY));
    const int to = MUST(open("other", O_RDWR));
    const int directory = MUST(open("dir", O_RDONLY));
    int waiting = 0;
    SHOW(ioctl(from, FIONREAD, &waiting));
    SHOW(waiting);
    SHOW(isatty(from) == 0 ? Error() : "a terminal");
    SHOW(sendfile(to, from, nullptr, 2));
    SHOW(sendfile(from, to, nullptr, 2));
    SHOW(Content("other"));
    SHOW(fallocate(to, 0, 0, 10'000));
    SHOW(fallocate(from, 0, 0, 10'000));
    SHOW(Describe("other"));
    SHOW(Describe("file"));
    for (const int fd : {from, to, directory, kClosedFd}) {
      SHOW(fsync(fd));
      SHOW(fdatasync(fd));
      SHOW(posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL));
    }
    SHOW(Get(directory));
    SHOW(Put(directory, "x"));
    SHOW(copy_file_range(directory, nullptr, to, nullptr, 1, 0));
  });
}

}  // namespace
}  // namespace picket::probes
