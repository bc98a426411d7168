// The two ends of the network jobs. One sends a request, and the other answers it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <thread>

#include "base/fd.h"
#include "base/result.h"

namespace picket::bench {

// In bytes.
struct Dialogue {
  size_t request = 1;
  size_t answer = 1;
};
inline constexpr Dialogue kRoundTrip;
inline constexpr Dialogue kUpload{.request = size_t{16} << 20};
inline constexpr Dialogue kDownload{.answer = kUpload.request};

// On a free port of 127.0.0.1, or of every address.
struct Listener {
  static Result<Listener> Open(bool everywhere = false);
  Result<OwnedFd> Accept() const;
  Result<OwnedFd> Connect() const;

  OwnedFd socket;
  uint16_t port = 0;
};

Result<OwnedFd> Connect(const std::string& host, const std::string& port);

// Sends a request and waits for the answer, so all of it has arrived on return.
Result<> Exchange(int connection, Dialogue dialogue);

// A thread that answers one connection. Destroy it only after the other end has closed.
class Answerer {
 public:
  Answerer(Listener listener, Dialogue dialogue);
  ~Answerer();

  const Listener& listener() const { return listener_; }

 private:
  Listener listener_;
  std::jthread thread_;
};

}  // namespace picket::bench
