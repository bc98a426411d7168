// The gate's one epoll set. It hands out tokens and calls nothing back, so an event for something
// that has since ended is just a token that is no longer found.
#pragma once

#include <sys/epoll.h>

#include <array>
#include <cstdint>
#include <span>

#include "base/fd.h"
#include "base/result.h"

namespace picket::gate {

enum class Source : uint8_t {
  kMonitor,
  kSentry,
  kListener,
  kResolver,
  kGuest,
  kHost,
  kNamespace,
  kPortRequests,
  kPortHost,
  kPortGuest,
  kFrames,
  kInterface,
  kDoorbell
};

struct Token {
  static constexpr uint64_t kMostId = ~uint64_t{0} >> 8;

  static Token Unpack(uint64_t packed) { return {static_cast<Source>(packed & 0xff), packed >> 8}; }
  uint64_t Pack() const { return id << 8 | static_cast<uint8_t>(source); }

  Source source{};
  uint64_t id = 0;
};

class Poller {
 public:
  explicit Poller(OwnedFd epoll) : epoll_(std::move(epoll)) {}

  // Adds `fd`, or changes its events.
  Result<> Set(int fd, Token token, uint32_t events);
  void Remove(int fd);
  // Valid until the next call.
  Result<std::span<const epoll_event>> Wait(int milliseconds);

 private:
  OwnedFd epoll_;
  std::array<epoll_event, 256> events_{};
};

// A socket that is in the set. Closing alone would not take it out if the sentry had kept a copy.
class PolledSocket {
 public:
  PolledSocket() = default;
  static Result<PolledSocket> Add(Poller& poller, OwnedFd socket, Token token, uint32_t events);
  PolledSocket(PolledSocket&&) = default;
  PolledSocket& operator=(PolledSocket&& from) noexcept {
    std::swap(poller_, from.poller_);
    std::swap(socket_, from.socket_);
    return *this;
  }
  ~PolledSocket() {
    if (socket_.valid()) poller_->Remove(socket_.get());
  }

  int get() const { return socket_.get(); }
  bool valid() const { return socket_.valid(); }

 private:
  Poller* poller_ = nullptr;
  OwnedFd socket_;
};

}  // namespace picket::gate
