#include "base/event_loop.h"

#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <array>
#include <ctime>
#include <span>

namespace picket {

absl::Time MonotonicNow() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return absl::TimeFromTimespec(now);
}

Result<std::unique_ptr<EventLoop>> EventLoop::Create() {
  OwnedFd epoll = TRY(Own(epoll_create1(EPOLL_CLOEXEC)));
  OwnedFd bell = TRY(Own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)));
  std::unique_ptr<EventLoop> loop(new EventLoop(std::move(epoll), std::move(bell)));
  TRY(loop->Watch(loop->bell_.get(), [self = loop.get()] { self->RunPosted(); }));
  return loop;
}

Result<> EventLoop::Watch(int fd, Callback callback) {
  epoll_event event{.events = EPOLLIN, .data = {.fd = fd}};
  TRY(Succeeded(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event)));
  watched_[fd] = std::move(callback);
  return Ok{};
}

void EventLoop::Post(Callback callback) {
  {
    const absl::MutexLock lock(&mu_);
    posted_.push_back(std::move(callback));
  }
  eventfd_write(bell_.get(), 1);
}

void EventLoop::After(absl::Duration delay, Callback callback) {
  timers_.emplace(MonotonicNow() + delay, std::move(callback));
}

void EventLoop::RunPosted() {
  eventfd_t rings = 0;
  eventfd_read(bell_.get(), &rings);
  std::vector<Callback> posted;
  {
    const absl::MutexLock lock(&mu_);
    posted.swap(posted_);
  }
  for (Callback& callback : posted) callback();
}

int EventLoop::RunTimers() {
  while (!timers_.empty()) {
    const absl::Duration left = timers_.begin()->first - MonotonicNow();
    if (left > absl::ZeroDuration()) return static_cast<int>(absl::ToInt64Milliseconds(left)) + 1;
    timers_.extract(timers_.begin()).mapped()();
  }
  return -1;
}

Errno EventLoop::Run(absl::Duration linger) {
  std::array<epoll_event, 8> events{};
  absl::Time awake_until;
  while (true) {
    const int timeout = RunTimers();
    const bool awake = MonotonicNow() < awake_until;
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), awake ? 0 : timeout);
    if (count == 0 && awake) sched_yield();
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return LastErrno();
    for (const epoll_event& event : std::span(events).first(count)) {
      const int fd = event.data.fd;
      watched_.at(fd)();
      awake_until = MonotonicNow() + linger;
    }
  }
}

}  // namespace picket
