// One side of a connection or of a UDP flow, on either uplink. It acts as a socket that does not
// block, and raises epoll's edges under its token.
#pragma once

#include <memory>

#include "netstack/gate/poller.h"
#include "netstack/gate/sockets.h"

namespace picket::gate {

class Stream {
 public:
  virtual ~Stream() = default;

  virtual Result<> Watch(Token token) = 0;
  // Of a connect. EINPROGRESS until it is known.
  virtual Result<> Outcome() = 0;
  virtual Result<Endpoint> Local() = 0;

  // Where to put `wanted` bytes so that Send need not copy them; else `spare`. It holds them all,
  // or 4,096 at least.
  virtual Result<std::span<char>> Room(std::span<char> spare, size_t /*wanted*/) { return spare; }
  virtual Result<size_t> Send(std::string_view bytes) = 0;
  // No more than `spare` holds, though they may lie elsewhere. Valid until the next Receive, or the
  // end of the gate's turn.
  virtual Result<std::string_view> Receive(std::span<char> spare, int flags = 0) = 0;
  virtual void Shutdown(int how) = 0;
  virtual void ResetOnClose() = 0;
  // Whether it has been reset or has timed out. A socket says so by EPOLLERR instead.
  virtual bool failed() const { return false; }
  // Bytes that the peer lacks, and that would be lost if the gate ended.
  virtual size_t owed() const { return 0; }
};

// One of the kernel's.
class SocketStream final : public Stream {
 public:
  SocketStream(Poller& poller, OwnedFd socket) : poller_(poller), socket_(std::move(socket)) {}
  ~SocketStream() override { poller_.Remove(fd()); }

  int fd() const { return socket_.get(); }

  Result<> Watch(Token token) override {
    return poller_.Set(fd(), token, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET);
  }
  Result<> Outcome() override { return ConnectOutcome(fd()); }
  Result<Endpoint> Local() override { return LocalEndpoint(fd()); }
  Result<size_t> Send(std::string_view bytes) override { return gate::Send(fd(), bytes); }
  Result<std::string_view> Receive(std::span<char> spare, int flags = 0) override {
    return gate::Receive(fd(), spare, flags);
  }
  void Shutdown(int how) override { shutdown(fd(), how); }
  void ResetOnClose() override { gate::ResetOnClose(fd()); }

 private:
  Poller& poller_;
  OwnedFd socket_;
};

// A connection from outside.
struct Caller {
  std::unique_ptr<Stream> stream;
  Endpoint peer;
};

inline Result<Caller> AcceptCaller(Poller& poller, int listener) {
  Accepted accepted = TRY(Accept(listener));
  return Caller{std::make_unique<SocketStream>(poller, std::move(accepted.socket)), accepted.peer};
}

}  // namespace picket::gate
