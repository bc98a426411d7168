#include "tests/probes/harness/tasks.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/time.h>

#include <cstring>

#include "tests/probes/harness/files.h"

namespace picket::probes {

volatile sig_atomic_t signals_seen = 0;

namespace {

constexpr int kMomentMilliseconds = 50;
constexpr int kSomeTicks = 5;

const Event* volatile tick_event = nullptr;

void OnSignal(int /*signal*/) {
  const int saved = errno;
  signals_seen = signals_seen + 1;
  if (signals_seen == kSomeTicks && tick_event != nullptr) tick_event->Post();
  errno = saved;
}

void SetTimer(long microseconds) {
  const itimerval timer{.it_interval = {.tv_usec = microseconds},
                        .it_value = {.tv_usec = microseconds}};
  MUST(setitimer(ITIMER_REAL, &timer, nullptr));
}

}  // namespace

std::string Wait(pid_t child, int options) {
  int status = 0;
  const long waited = TEMP_FAILURE_RETRY(waitpid(child, &status, options));
  if (waited < 0) return Error();
  if (waited == 0) return "no change";
  if (WIFEXITED(status)) return "exit " + std::to_string(WEXITSTATUS(status));
  if (WIFSIGNALED(status)) return std::string("killed by ") + sigabbrev_np(WTERMSIG(status));
  if (WIFSTOPPED(status)) return std::string("stopped by ") + sigabbrev_np(WSTOPSIG(status));
  return "continued";
}

void SleepForever() {
  while (true) pause();
}

Event::Event() : fd_(MUST(eventfd(0, EFD_SEMAPHORE | EFD_CLOEXEC))) {}

void Event::Post() const { MUST(eventfd_write(fd_, 1)); }

void Event::Await() const {
  eventfd_t value = 0;
  MUST(TEMP_FAILURE_RETRY(eventfd_read(fd_, &value)));
}

bool Event::Posted() const { return ReadableWithin(fd_, 0); }

bool Event::PostedSoon() const { return ReadableWithin(fd_, kMomentMilliseconds); }

bool ReadableWithin(int fd, int milliseconds) {
  pollfd request{.fd = fd, .events = POLLIN};
  return TEMP_FAILURE_RETRY(poll(&request, 1, milliseconds)) > 0;
}

void CountSignal(int signal, int flags) {
  struct sigaction action {};
  action.sa_handler = OnSignal;
  action.sa_flags = flags;
  signals_seen = 0;
  MUST(sigaction(signal, &action, nullptr));
}

Ticker::Ticker(int flags, const Event* after_some, long microseconds) {
  tick_event = after_some;
  CountSignal(SIGALRM, flags);
  SetTimer(microseconds);
}

Ticker::~Ticker() {
  SetTimer(0);
  tick_event = nullptr;
}

std::vector<char*> Pointers(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& string : strings) pointers.push_back(const_cast<char*>(string.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

int Exec(const std::string& path, const std::string& topic,
         const std::vector<std::string>& arguments) {
  return execve(path.c_str(), Pointers(arguments).data(), Pointers({"TOPIC=" + topic}).data());
}

std::string Run(const std::string& path, const std::string& topic,
                const std::vector<std::string>& arguments) {
  int failure[2];
  MUST(pipe2(failure, O_CLOEXEC));
  const pid_t child = Fork([&] { Put(failure[1], Outcome(Exec(path, topic, arguments))); });
  close(failure[1]);
  const std::string end = Wait(child);  // First, so that the read has no wait for a signal to cut.
  const std::string error = Rest(failure[0]);
  close(failure[0]);
  return error.empty() ? end : error;
}

std::string Field(const std::string& path, const std::string& name) {
  for (const std::string& line : Split(Content(path), "\n")) {
    if (line.starts_with(name + ":")) return Join(Split(line.substr(name.size() + 1), " \t"));
  }
  return "no such field";
}

}  // namespace picket::probes
