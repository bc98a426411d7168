// A file's first change, which makes the sandbox copy it. Nothing of that may show.

#include <sys/mman.h>

#include <cstdio>
#include <cstring>

#include "tests/probes/harness/files.h"
#include "tests/probes/harness/seed.h"
#include "tests/probes/harness/tasks.h"

namespace picket::probes {
namespace {

char* Map(int fd, int protection, int flags) {
  void* address = mmap(nullptr, kPageSize, protection, flags, fd, 0);
  return address == MAP_FAILED ? nullptr : static_cast<char*>(address);
}

PROBE(first_write_keeps_identity) {
  const struct stat seed = StatusOf("seed");
  MUST(chdir("seed"));
  const auto keeps = [](const char* before, const char* after, auto change) {
    const struct stat status = StatusOf(before);
    MUST(change());
    return SameFile(status, StatusOf(after));
  };
  SHOW(keeps("file", "file", [] { return Put(open("file", O_WRONLY), "x"); }));
  SHOW(keeps("script", "script", [] { return chmod("script", 0700); }));
  SHOW(keeps("other", "second", [] { return link("other", "second"); }));
  SHOW(keeps("frozen", "moved", [] { return rename("frozen", "moved"); }));
  SHOW(keeps("loop", "dir/loop", [] { return rename("loop", "dir/loop"); }));
  SHOW(keeps("linked2", "dir/linked3", [] { return truncate("linked", 1); }));
  SHOW(keeps("empty", "empty", [] { return mkdir("empty/new", 0755); }));
  SHOW(keeps("dir/sub/deep", "far/sub/deep", [] { return rename("dir", "far"); }));
  SHOW(SameFile(seed, StatusOf(".")));
  MakeFile("new");
  SHOW(StatusOf("new").st_dev == seed.st_dev);
  SHOW(StatusOf("second").st_mtim.tv_nsec);
}

PROBE(first_write_keeps_the_other_bytes) {
  std::string expected = Content("program");
  const int fd = MUST(open("program", O_WRONLY));
  SHOW(pwrite(fd, "patch", 5, kPageSize - 2));
  SHOW(Content("program") == expected.replace(kPageSize - 2, 5, "patch"));
  SHOW(Mode("program"));
}

// The other names are first looked up only after the change.
PROBE(first_write_joins_hard_links) {
  Append("seed/linked", "more\n");
  SHOW(chmod("seed/linked2", 0600));
  SHOW(unlink("seed/linked"));
  SHOW(unlink("seed/linked2"));
  ShowTree("seed/dir/linked3");
  SHOW(unlink("many/f1"));
  SHOW(Describe("many/f2"));
  Append("many/f3", "all of them");
  ShowTree("many/f299");
}

PROBE(first_write_reaches_earlier_descriptors) {
  InOldAndNewTree([] {
    const int reader = MUST(open("linked", O_RDONLY | O_NONBLOCK));
    const int twin = MUST(fcntl(reader, F_DUPFD_CLOEXEC, 50));
    const int separate = MUST(open("dir/linked3", O_RDONLY | O_CLOEXEC));
    SHOW(Get(reader, 2));
    const int writer = MUST(open("linked2", O_RDWR));
    SHOW(writer - separate);
    SHOW(Put(writer, "BETA\nextra\n"));
    SHOW(Get(reader, 2));
    SHOW(Get(twin, 3));
    SHOW(lseek(reader, 0, SEEK_CUR));
    SHOW(Rest(separate));
    for (const int fd : {reader, twin, separate}) {
      SHOW(Octal(fcntl(fd, F_GETFL)) + " " + Outcome(fcntl(fd, F_GETFD)) + " " + Describe(fd));
      SHOW(Put(fd, "x"));
    }
    const int watcher = MUST(open("other", O_RDONLY));
    SHOW((truncate("other", 2), Rest(watcher)));
  });
}

PROBE(first_write_reaches_other_processes) {
  InOldAndNewTree([] {
    const int shared = MUST(open("file", O_RDONLY));
    const Event opened;
    const Event written;
    const pid_t child = Fork([&] {
      const int own = MUST(open("file", O_RDONLY));
      SHOW(Get(shared, 2));
      opened.Post();
      written.Await();
      SHOW(Get(shared, 2));
      SHOW(Rest(own));
    });
    opened.Await();
    SHOW(Put(open("file", O_WRONLY), "0123456789"));
    SHOW(Get(shared, 2));
    written.Post();
    SHOW(Wait(child));
    SHOW(Get(shared, 2));
    const int waiting = MUST(open("other", O_RDONLY));
    InChild([] { Append("other", "from a child\n"); });
    SHOW(Rest(waiting));
  });
}

PROBE(first_write_reaches_busy_and_stopped_processes) {
  const int fd = MUST(open("seed/file", O_RDONLY));
  const Event started;
  const pid_t busy = Fork([&] {
    started.Post();
    char byte = 0;
    while (MUST(pread(fd, &byte, 1, 6)) == 0) {
    }
    _exit(byte);
  });
  const pid_t stopped = Fork([&] {
    MUST(raise(SIGSTOP));
    SHOW(Rest(fd));
  });
  started.Await();
  SHOW(Wait(stopped, WUNTRACED));
  Append("seed/file", "!");
  SHOW(Wait(busy));
  MUST(kill(stopped, SIGCONT));
  SHOW(Wait(stopped));
}

PROBE(first_write_from_many_at_once) {
  const Event start;
  pid_t writers[4];
  for (pid_t& writer : writers) {
    writer = Fork([&] {
      start.Await();
      for (const char* path : {"seed/file", "seed/linked", "seed/dir/linked3"}) Append(path, "+");
    });
  }
  for ([[maybe_unused]] const pid_t writer : writers) start.Post();
  for (const pid_t writer : writers) SHOW(Wait(writer));
  SHOW(Content("seed/file"));
  SHOW(Content("seed/linked2"));
}

// Mappings made before the first write are left out: in the sandbox they keep the old bytes.
PROBE(first_write_and_mappings) {
  InOldAndNewTree([] {
    const int reader = MUST(open("file", O_RDONLY));
    SHOW(Map(reader, PROT_READ | PROT_WRITE, MAP_SHARED) == nullptr ? Error() : "mapped");
    char* copy = Map(reader, PROT_READ | PROT_WRITE, MAP_PRIVATE);
    copy[0] = 'P';
    SHOW(std::string(copy) + Content("file"));
    char* shared = Map(open("file", O_RDWR), PROT_READ | PROT_WRITE, MAP_SHARED);
    char* view = Map(reader, PROT_READ, MAP_SHARED);
    SHOW(mprotect(view, kPageSize, PROT_READ | PROT_WRITE));
    InChild([&] { shared[1] = 'S'; });
    SHOW(msync(shared, kPageSize, MS_SYNC));
    SHOW(std::string(view) + Content("file"));
    Append("file", "more");
    SHOW(std::string(view));
    SHOW(Map(open("other", O_WRONLY), PROT_READ, MAP_PRIVATE) == nullptr ? Error() : "mapped");
    SHOW(Map(open("dir", O_RDONLY), PROT_READ, MAP_PRIVATE) == nullptr ? Error() : "mapped");
    SHOW(Map(open("other", O_RDONLY), PROT_EXEC, MAP_PRIVATE) == nullptr ? Error() : "mapped");
    MUST(truncate("file", 0));
    InChild([&] { _exit(shared[0]); });
  });
}

}  // namespace
}  // namespace picket::probes
