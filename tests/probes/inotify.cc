// inotify. Events are read until none comes, since the sandbox returns one for each read.

#include <sys/epoll.h>
#include <sys/inotify.h>

#include <cstdio>

#include "tests/probes/harness/files.h"
#include "tests/probes/harness/tasks.h"

namespace picket::probes {
namespace {

constexpr uint32_t kChanges = IN_ALL_EVENTS & ~(IN_ACCESS | IN_OPEN | IN_CLOSE_NOWRITE);

// A queue whose first watch is on a marker. Touching the marker ends a batch of events, so that
// reading needs no timeout: events come in the order of their causes.
class Queue {
 public:
  Queue() : fd_(MUST(inotify_init1(IN_CLOEXEC))), marker_(Cwd() + "/../many") {
    MUST(Watch(marker_.c_str(), IN_ATTRIB));
  }

  int fd() const { return fd_; }
  int Watch(const char* path, uint32_t mask) const { return inotify_add_watch(fd_, path, mask); }

  // Each as WATCH:MASK:NAME, and for a move, which rename it belongs to.
  std::string Events() const {
    MUST(chmod(marker_.c_str(), 0755));
    std::vector<std::string> events;
    uint32_t cookie = 0;
    int renames = 0;
    while (ReadableWithin(fd_, 2000)) {
      alignas(inotify_event) char buffer[kPageSize];
      const ssize_t size = MUST(read(fd_, buffer, sizeof buffer));
      for (ssize_t at = 0; at < size;) {
        const auto* event = reinterpret_cast<const inotify_event*>(&buffer[at]);
        if (event->wd == 1) return Join(events);
        std::string text = std::to_string(event->wd) + ":" + Hex(event->mask);
        if (event->len != 0) text += std::string(":") + event->name;
        if (event->cookie != 0) {
          if (std::exchange(cookie, event->cookie) != event->cookie) ++renames;
          text += ":rename" + std::to_string(renames);
        }
        events.push_back(text);
        at += static_cast<ssize_t>(sizeof *event + event->len);
      }
    }
    return Join(events) + " and no marker";
  }

 private:
  int fd_;
  std::string marker_;
};

PROBE(inotify_file) {
  InOldAndNewTree([] {
    const Queue queue;
    SHOW(queue.Watch("linked", kChanges));
    SHOW((Content("linked"), queue.Events()));
    SHOW((Append("linked", "more"), queue.Events()));
    SHOW((Append("dir/linked3", "more"), queue.Events()));
    const int fd = MUST(open("linked", O_WRONLY));
    SHOW(queue.Events());
    SHOW((Put(fd, "x"), queue.Events()));
    SHOW((fchmod(fd, 0600), queue.Events()));
    SHOW((ftruncate(fd, 1), queue.Events()));
    SHOW((close(fd), queue.Events()));
    SHOW((truncate("linked", 0), queue.Events()));
    SHOW((utimensat(AT_FDCWD, "linked", nullptr, 0), queue.Events()));
    SHOW((link("linked", "fourth"), queue.Events()));
    SHOW((rename("linked", "moved"), queue.Events()));
    SHOW(queue.Watch("file", kChanges));
    SHOW((unlink("file"), queue.Events()));
    SHOW(queue.Watch("other", kChanges));
    SHOW((rename("frozen", "other"), queue.Events()));
  });
}

PROBE(inotify_directory) {
  InOldAndNewTree([] {
    const Queue queue;
    SHOW(queue.Watch("dir", kChanges));
    SHOW(queue.Watch("empty", kChanges));
    SHOW((MakeFile("dir/new", "text"), queue.Events()));
    SHOW((Append("dir/inner", "more"), queue.Events()));
    SHOW((Append("dir/sub/deep", "more"), queue.Events()));
    SHOW((chmod("dir/inner", 0600), queue.Events()));
    SHOW((chmod("dir", 0700), queue.Events()));
    SHOW((mkdir("dir/folder", 0755), symlink("x", "dir/link"), queue.Events()));
    SHOW((mkfifo("dir/fifo", 0600), link("file", "dir/hard"), queue.Events()));
    SHOW((mkdir("dir/folder", 0755), unlink("dir/missing"), queue.Events()));
    SHOW((rename("dir/inner", "dir/outer"), rename("dir/outer", "empty/far"), queue.Events()));
    SHOW((Append("empty/far", "more"), queue.Events()));
    SHOW((rename("empty/far", "out"), rename("other", "dir/new"), queue.Events()));
    SHOW((renameat2(AT_FDCWD, "dir/sub", AT_FDCWD, "dir/new", RENAME_EXCHANGE), queue.Events()));
    SHOW((rmdir("dir/folder"), unlink("dir/link"), queue.Events()));
    SHOW((rename("dir", "moved"), unlink("moved/fifo"), queue.Events()));
    SHOW((rmdir("empty"), queue.Events()));
  });
}

PROBE(inotify_reads) {
  InOldAndNewTree([] {
    const Queue queue;
    SHOW(queue.Watch("file", IN_ALL_EVENTS));
    SHOW((access("file", R_OK), Describe("file"), queue.Events()));
    SHOW((Content("file"), queue.Events()));
  });
}

PROBE(inotify_watches) {
  InOldAndNewTree([] {
    const Queue queue;
    SHOW(queue.Watch("file", IN_ATTRIB));
    SHOW(queue.Watch("to-file", IN_CLOSE_WRITE));
    SHOW((chmod("file", 0600), Append("file", "x"), queue.Events()));
    SHOW(queue.Watch("file", IN_ATTRIB | IN_MASK_ADD));
    SHOW((chmod("file", 0644), Append("file", "x"), queue.Events()));
    SHOW(queue.Watch("file", IN_ATTRIB | IN_MASK_CREATE));
    SHOW(queue.Watch("other", IN_ATTRIB | IN_MASK_CREATE | IN_MASK_ADD));
    SHOW(queue.Watch("missing", 0));
    SHOW(inotify_rm_watch(queue.fd(), 2));
    SHOW(inotify_rm_watch(queue.fd(), 2));
    SHOW((chmod("file", 0600), queue.Events()));
    SHOW(queue.Watch("empty", IN_CREATE | IN_ONESHOT));
    SHOW((mkdir("empty/a", 0755), mkdir("empty/b", 0755), queue.Events()));
    SHOW(queue.Watch("to-file", kChanges | IN_DONT_FOLLOW));
    SHOW((unlink("to-file"), queue.Events()));
    SHOW(inotify_add_watch(kClosedFd, "missing", IN_ATTRIB));
    SHOW(inotify_add_watch(STDOUT_FILENO, "missing", IN_ATTRIB));
    SHOW(inotify_rm_watch(STDOUT_FILENO, 1));
  });
}

PROBE(inotify_descriptor) {
  SHOW(inotify_init1(1));
  const int fd = MUST(inotify_init1(IN_NONBLOCK));
  const int second = MUST(inotify_init1(IN_CLOEXEC));
  SHOW(Outcome(fcntl(fd, F_GETFD)) + Outcome(fcntl(second, F_GETFD)));
  SHOW(Target(ProcFd(fd)));
  SHOW(Get(fd));
  InChild([&] { SHOW(inotify_add_watch(dup(fd), "seed", IN_CREATE)); });
  SHOW(inotify_add_watch(second, "seed", IN_CREATE));
  const int poller = MUST(epoll_create1(0));
  epoll_event event{.events = EPOLLIN};
  MUST(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event));
  SHOW(epoll_wait(poller, &event, 1, 0));
  InChild([] { MakeDirectory("seed/new"); });
  SHOW(epoll_wait(poller, &event, 1, 5000));
  SHOW(Get(fd));
  SHOW(Get(second));
  const Ticker ticker(0);
  SHOW(Get(second));
}

}  // namespace
}  // namespace picket::probes
