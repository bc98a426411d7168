// Named pipes, whose opens wait for each other.

#include <cstdio>

#include "tests/probes/harness/files.h"
#include "tests/probes/harness/tasks.h"

namespace picket::probes {
namespace {

PROBE(fifo_without_waiting) {
  MUST(mkfifo("fifo", 0600));
  SHOW(open("fifo", O_WRONLY | O_NONBLOCK));
  const int reader = MUST(open("fifo", O_RDONLY | O_NONBLOCK));
  SHOW(Get(reader));
  SHOW(ReadableWithin(reader, 0));
  SHOW(rename("fifo", "seed/moved"));
  SHOW(Target(ProcFd(reader)));
  SHOW(link("seed/moved", "second"));
  const int writer = MUST(open("second", O_WRONLY | O_TRUNC | O_CREAT, 0));
  SHOW(Octal(fcntl(reader, F_GETFL)) + " " + Octal(fcntl(writer, F_GETFL)));
  SHOW(Get(reader));
  SHOW(Put(writer, "one two"));
  SHOW(Get(reader, 4));
  SHOW(Describe(writer));
  SHOW(lseek(reader, 0, SEEK_SET));
  close(reader);
  (void)signal(SIGPIPE, SIG_IGN);
  SHOW(Put(writer, "x"));
  close(writer);
  const int both = MUST(open("second", O_RDWR));
  SHOW(unlink("second"));
  SHOW(unlink("seed/moved"));
  SHOW((Put(both, "fresh"), Get(both)));
}

PROBE(fifo_rendezvous) {
  MUST(mkfifo("fifo", 0600));
  for (const int first : {O_RDONLY, O_WRONLY}) {
    const Context context(first == O_RDONLY ? "reader first" : "writer first");
    const auto talk = [](int fd, int flags) {
      const std::string heard = flags == O_RDONLY ? Rest(fd) : Outcome(Put(fd, "hello"));
      const std::string status = Octal(fcntl(fd, F_GETFL));
      close(fd);
      return Join({heard, status});
    };
    const Event opened;
    std::string early;
    const pthread_t thread = StartThread([&] {
      const int fd = MUST(open("fifo", first));
      opened.Post();
      early = talk(fd, first);
    });
    SHOW(opened.PostedSoon());
    SHOW(Content("seed/file"));
    SHOW(talk(MUST(open("fifo", first ^ O_WRONLY)), first ^ O_WRONLY));
    pthread_join(thread, nullptr);
    SHOW(early);
  }
}

// The waiting end wakes even if its peer has come and gone, and counts as a peer meanwhile.
PROBE(fifo_brief_peer) {
  MUST(mkfifo("fifo", 0600));
  const pid_t reader = Fork([] { SHOW(Content("fifo")); });
  while (Opened(open("fifo", O_WRONLY | O_NONBLOCK)) < 0) usleep(1000);
  SHOW(Wait(reader));
}

PROBE(fifo_many_waiters) {
  std::vector<pid_t> children;
  for (int index = 0; index < 24; ++index) {
    const std::string path = "fifo" + std::to_string(index);
    MUST(mkfifo(path.c_str(), 0600));
    children.push_back(Fork([&] { Append(path, path); }));
  }
  SHOW(Event().PostedSoon());
  for (int index = 23; index >= 0; --index) {
    SHOW(Content("fifo" + std::to_string(index)));
    SHOW(Wait(children[index]));
  }
}

PROBE(fifo_interrupted) {
  MUST(mkfifo("fifo", 0600));
  {
    const Ticker ticker(0);
    SHOW(open("fifo", O_RDONLY));
    SHOW(open("fifo", O_WRONLY | O_NONBLOCK));
    SHOW(open("fifo", O_WRONLY));
    SHOW(open("seed/file", O_RDONLY));
  }
  const Event ticked;
  const pid_t writer = Fork([&] {
    ticked.Await();
    Append("fifo", "late");
  });
  const Ticker ticker(SA_RESTART, &ticked);
  SHOW(Content("fifo"));
  SHOW(Wait(writer));
}

PROBE(fifo_signalled_while_waiting) {
  MUST(mkfifo("fifo", 0600));
  const Event opened;
  const auto wait_for_writer = [&] {
    const std::string content = Content("fifo");
    opened.Post();
    SHOW(content);
  };
  for (const int signal : {SIGKILL, SIGTERM}) {
    const pid_t child = Fork(wait_for_writer);
    SHOW(opened.PostedSoon());
    MUST(kill(child, signal));
    SHOW(Wait(child));
    SHOW(open("fifo", O_WRONLY | O_NONBLOCK));
  }
  const pid_t child = Fork(wait_for_writer);
  SHOW(opened.PostedSoon());
  MUST(kill(child, SIGWINCH));
  MUST(kill(child, SIGSTOP));
  SHOW(Wait(child, WUNTRACED));
  MUST(kill(child, SIGCONT));
  Append("fifo", "after a stop");
  SHOW(Wait(child));
  InChild([&] {
    StartThread([] { Content("fifo"); });
    SHOW(Event().PostedSoon());
  });
  SHOW(open("fifo", O_WRONLY | O_NONBLOCK));
}

}  // namespace
}  // namespace picket::probes
