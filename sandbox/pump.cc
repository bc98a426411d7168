#include "sandbox/pump.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <csignal>

namespace picket::sandbox {
namespace {

constexpr int kWakeSignal = SIGURG;
constexpr size_t kBufferSize = size_t{64} * 1024;  // What a pipe holds.
constexpr size_t kStackSize = 4 * kBufferSize;
constexpr int kRecheckMilliseconds = 50;
constexpr int kSilenceMilliseconds = 500;

// Without SA_RESTART, so that it ends whichever call the thread is in.
void InstallWakeHandler() {
  struct sigaction action {};
  action.sa_handler = [](int) {};
  sigaction(kWakeSignal, &action, nullptr);
}

// With all other signals blocked, SIGPIPE, SIGXFSZ and SIGTTIN become errors of the call.
Result<pthread_t> StartThread(void* (*main)(void*), void* argument) {
  sigset_t mask;
  sigfillset(&mask);
  sigdelset(&mask, kWakeSignal);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackSize);
  pthread_t thread{};
  int error = pthread_attr_setsigmask_np(&attributes, &mask);
  if (error == 0) error = pthread_create(&thread, &attributes, main, argument);
  pthread_attr_destroy(&attributes);
  if (error != 0) return Errno{error};
  return thread;
}

bool ShouldRetry() { return errno == EINTR || errno == EAGAIN; }

}  // namespace

int PollOne(int fd, short events, int milliseconds) {
  pollfd entry{.fd = fd, .events = events};
  return poll(&entry, 1, milliseconds) > 0 ? entry.revents : 0;
}

Result<std::unique_ptr<Pump>> Pump::Start(Options options) {
  InstallWakeHandler();
  OwnedFd done = TRY(Own(eventfd(0, EFD_CLOEXEC)));
  std::unique_ptr<Pump> pump(new Pump(std::move(options), std::move(done)));
  pump->thread_ = TRY(StartThread(&Pump::Main, pump.get()));
  return pump;
}

bool Pump::done() const { return PollOne(done_.get(), POLLIN, 0) != 0; }

void Pump::Hold(bool held) {
  held_ = held;
  if (thread_) pthread_kill(*thread_, kWakeSignal);
  while (held && thread_ && !resting_ && PollOne(done_.get(), POLLIN, 1) == 0) {
    pthread_kill(*thread_, kWakeSignal);
  }
}

bool Pump::AwaitRelease() {
  while (held_ && !stopping_) {
    resting_ = true;
    poll(nullptr, 0, kRecheckMilliseconds);
    resting_ = false;
  }
  return !stopping_;
}

void Pump::Drain() {
  draining_ = true;
  for (int wait = 0; thread_ && PollOne(done_.get(), POLLIN, wait) == 0;
       wait = kRecheckMilliseconds) {
    pthread_kill(*thread_, kWakeSignal);
  }
}

const Pump::Summary& Pump::Stop() {
  if (!thread_) return summary_;
  stopping_ = true;
  // Again and again: one signal can arrive between the thread's last look and its next call.
  for (int wait = 0; PollOne(done_.get(), POLLIN, wait) == 0; wait = 1) {
    pthread_kill(*thread_, kWakeSignal);
  }
  pthread_join(*thread_, nullptr);
  thread_.reset();
  return summary_;
}

void* Pump::Main(void* self) {
  Pump& pump = *static_cast<Pump*>(self);
  pump.Copy();
  pump.busy_ = false;
  pump.options_.from = OwnedFd();
  pump.options_.to = OwnedFd();
  eventfd_write(pump.done_.get(), 1);
  return nullptr;
}

void Pump::Copy() {
  std::optional<policy::MaskingStream> masking;
  if (options_.masker != nullptr) masking.emplace(*options_.masker);
  std::array<char, kBufferSize> buffer;
  while (const std::optional<int> events = AwaitInput()) {
    busy_ = true;
    const ssize_t size = read(options_.from.get(), buffer.data(), buffer.size());
    if (size < 0 && ShouldRetry()) continue;
    // A terminal refuses a reader that was sent to the background while it waited.
    if (size < 0 && errno == EIO && options_.may_read && !options_.may_read()) continue;
    if (size < 0) summary_.read_error = LastErrno();
    const std::string_view piece(buffer.data(), size < 0 ? 0 : size);
    summary_.read += piece.size();
    if (options_.tap) options_.tap(piece);
    const std::string_view part = options_.admit ? options_.admit(piece) : piece;
    // What masking holds back at a cut may be a secret's start, so it must not be given up.
    if (part.empty() && !piece.empty()) return;
    if (!(masking ? PassMasked(*masking, part) : Pass(part)) || part.size() < piece.size()) return;
    const bool may_resume = options_.until_hangup && size == 0 && (*events & POLLHUP) == 0;
    if (piece.empty() && !may_resume) return;
  }
}

bool Pump::Pass(std::string_view piece) {
  return options_.filter ? Write(options_.filter(piece)) : Write(piece);
}

bool Pump::PassMasked(policy::MaskingStream& masking, std::string_view piece) {
  // To the filter, an empty piece is the end.
  const auto pass = [this](const std::string& text) { return text.empty() || Pass(text); };
  if (piece.empty()) return pass(masking.Finish()) && Pass(piece);
  if (!pass(masking.Feed(piece))) return false;
  const int from = options_.from.get();
  const bool stalled =
      masking.holding() && isatty(from) != 0 && PollOne(from, POLLIN, kSilenceMilliseconds) == 0;
  return !stalled || pass(masking.Release());
}

std::optional<int> Pump::AwaitInput() {
  busy_ = false;
  while (AwaitRelease()) {
    // Watching `to` lets the writer learn at its next write, not the one after, that nobody reads.
    std::array<pollfd, 2> watched = {{{options_.from.get(), POLLIN}, {options_.to.get(), 0}}};
    const int ready = poll(watched.data(), watched.size(), draining_ ? 0 : -1);
    if (ready == 0) break;
    if (ready < 0) continue;
    if (watched[1].revents != 0) {
      summary_.write_error = Errno{EPIPE};
      break;
    }
    if (!options_.may_read || options_.may_read()) return watched[0].revents;
    poll(nullptr, 0, kRecheckMilliseconds);
  }
  return std::nullopt;
}

bool Pump::Write(std::string_view bytes) {
  while (!bytes.empty() && AwaitRelease()) {
    const ssize_t size = write(options_.to.get(), bytes.data(), bytes.size());
    if (size >= 0) {
      bytes.remove_prefix(size);
      summary_.written += size;
    } else if (errno == EAGAIN) {
      PollOne(options_.to.get(), POLLOUT, -1);  // Someone else made it non-blocking.
    } else if (errno != EINTR) {
      summary_.write_error = LastErrno();
      break;
    }
  }
  return bytes.empty();
}

}  // namespace picket::sandbox
