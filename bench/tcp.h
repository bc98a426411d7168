// The two ends of the network jobs. One sends a block, and the other answers it with one byte.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <thread>

#include "base/fd.h"
#include "base/result.h"

namespace picket::bench {

inline constexpr size_t kLargeBlock = size_t{16} << 20;

// On a free port of 127.0.0.1.
struct Listener {
  static Result<Listener> Open();
  Result<OwnedFd> Accept() const;
  Result<OwnedFd> Connect() const;

  OwnedFd socket;
  uint16_t port = 0;
};

Result<OwnedFd> Connect(const std::string& host, const std::string& port);

// Sends a block and waits for the answer, so all of it has arrived on return.
Result<> Exchange(int connection, size_t block);

// A thread that answers one connection. Destroy it only after the other end has closed.
class Answerer {
 public:
  Answerer(Listener listener, size_t block);
  ~Answerer();

  const Listener& listener() const { return listener_; }

 private:
  Listener listener_;
  std::jthread thread_;
};

}  // namespace picket::bench
