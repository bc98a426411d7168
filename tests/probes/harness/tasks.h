// Child processes, threads and signals for probes. Only one task reports at a time, so that the
// order of lines is fixed.
#pragma once

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <string>
#include <utility>
#include <vector>

#include "tests/probes/harness/probe.h"

namespace picket::probes {

// Starts a child, with a watchdog of its own, that runs `body` and exits with 0.
template <typename Body>
pid_t Fork(Body body) {
  const pid_t child = MUST(fork());
  if (child != 0) return child;
  ArmWatchdog();
  body();
  _exit(0);
}

// Waits for a child and says what became of it.
std::string Wait(pid_t child, int options = 0);

template <typename Body>
void InChild(Body body, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  Report({file, line, "child"}, Wait(Fork(body)));
}

template <typename Body>
pthread_t StartThread(Body body) {
  const auto run = [](void* argument) -> void* {
    auto* owned = static_cast<Body*>(argument);
    (*owned)();
    delete owned;
    return nullptr;
  };
  pthread_t thread{};
  errno = pthread_create(&thread, nullptr, run, new Body(std::move(body)));
  MUST(-errno);
  return thread;
}

template <typename Body>
void InThread(Body body) {
  pthread_join(StartThread(std::move(body)), nullptr);
}

[[noreturn]] void SleepForever();

// Lets one task wait for another, across fork too. Each Post lets one Await return.
class Event {
 public:
  Event();
  void Post() const;
  void Await() const;
  bool Posted() const;
  // Whether it is posted within a moment. Only for showing that it is not: a task that blocks as it
  // should gives false however slow the machine, and has most likely reached its call by then.
  bool PostedSoon() const;

 private:
  int fd_;
};

bool ReadableWithin(int fd, int milliseconds);

// Counts deliveries of a signal in `signals_seen`.
void CountSignal(int signal, int flags);
extern volatile sig_atomic_t signals_seen;

// While it lives, SIGALRM arrives again and again, so one is sure to land in a call that blocks.
class Ticker {
 public:
  // `flags` are sigaction's. `after_some` is posted once, a few ticks in.
  explicit Ticker(int flags, const Event* after_some = nullptr, long microseconds = 10'000);
  Ticker(const Ticker&) = delete;
  Ticker& operator=(const Ticker&) = delete;
  ~Ticker();
};

// A null-terminated vector for exec, which borrows the strings.
std::vector<char*> Pointers(const std::vector<std::string>& strings);

// Executes `path`, telling it (program/main.cc) which topic to print. Returns -1 if that fails.
int Exec(const std::string& path, const std::string& topic = "arguments",
         const std::vector<std::string>& arguments = {"zero", "one"});

// Does that in a child, and says how it ended or why exec failed.
std::string Run(const std::string& path, const std::string& topic = "arguments",
                const std::vector<std::string>& arguments = {"zero", "one"});

// The words after "NAME:" in a file such as /proc/self/status.
std::string Field(const std::string& path, const std::string& name);

}  // namespace picket::probes
