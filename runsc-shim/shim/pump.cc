#include "runsc-shim/shim/pump.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>

#include "base/status.h"
#include "base/thread.h"
#include "runsc-shim/shim/host.h"

namespace picket::shim {
namespace {

// The largest pipe that a process without privilege can ask for. A terminal holds less.
constexpr ssize_t kLargestSource = 1 << 20;

Result<> StopBlocking(const OwnedFd& fd) {
  const int flags = TRY(Checked(fcntl(fd.get(), F_GETFL)));
  return Succeeded(fcntl(fd.get(), F_SETFL, flags | O_NONBLOCK));
}

}  // namespace

Result<std::unique_ptr<Pump>> Pump::Start(OwnedFd source, OwnedFd sink) {
  TRY(StopBlocking(source));
  TRY(StopBlocking(sink));
  std::unique_ptr<Pump> pump(new Pump);
  pump->source_ = std::move(source);
  pump->sink_ = std::move(sink);
  pump->bell_ = TRY(Own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)));
  pump->thread_ = TRY(StartThread([self = pump.get()] { self->Run(); }));
  return pump;
}

Pump::~Pump() {
  if (!thread_) return;
  mu_.Lock();
  ended_ = true;
  mu_.Unlock();
  eventfd_write(bell_.get(), 1);
  pthread_join(*thread_, nullptr);
}

void Pump::CatchUp(absl::Duration patience, Then then) {
  const absl::MutexLock lock(&mu_);
  owed_ = kLargestSource;
  then_ = then;
  eventfd_write(bell_.get(), 1);
  while (!ended_ && owed_ > 0) {
    const auto moved = [this, before = writes_] {
      return ended_ || owed_ <= 0 || writes_ != before;
    };
    if (!mu_.AwaitWithTimeout(absl::Condition(&moved), patience)) return;
  }
}

void Pump::Run() {
  while (Step()) {
  }
  source_ = {};
  sink_ = {};
  const absl::MutexLock lock(&mu_);
  ended_ = true;
}

bool Pump::Step() {
  mu_.Lock();
  const bool asked = owed_ > 0;  // Only a read that begins after the request can satisfy it.
  mu_.Unlock();

  std::array<char, 32768> buffer;
  const Result<ssize_t> size = Checked(read(source_.get(), buffer.data(), buffer.size()));
  const bool empty = size.Is(EAGAIN);
  if (!empty && (!size.ok() || *size == 0)) return false;
  if (!empty && !Write({buffer.data(), static_cast<size_t>(*size)})) return false;
  {
    const absl::MutexLock lock(&mu_);
    if (asked) owed_ = empty ? 0 : owed_ - *size;
    if (ended_ || (then_ == Then::kEnd && owed_ <= 0)) return false;
  }
  return !empty || Await(source_.get(), POLLIN);
}

bool Pump::Write(std::string_view bytes) {
  while (!bytes.empty()) {
    const Result<ssize_t> written = Checked(write(sink_.get(), bytes.data(), bytes.size()));
    if (written.ok()) {
      bytes.remove_prefix(*written);
      const absl::MutexLock lock(&mu_);
      ++writes_;
    } else if (written.Is(EAGAIN)) {
      if (!Await(sink_.get(), POLLOUT)) return false;
    } else {
      if (written.Is(EPIPE) || std::exchange(warned_, true)) break;
      WarnIfFailed(ErrnoStatus(written.error(), "dropping part of a container's stream"));
      break;
    }
  }
  return true;
}

bool Pump::Await(int fd, short events) {
  std::array<pollfd, 2> wanted = {{{fd, events}, {bell_.get(), POLLIN}}};
  poll(wanted.data(), wanted.size(), -1);
  eventfd_t ignored = 0;
  eventfd_read(bell_.get(), &ignored);
  const absl::MutexLock lock(&mu_);
  return !ended_;
}

}  // namespace picket::shim
