#include "netstack/gate/poller.h"

namespace picket::gate {

Result<> Poller::Set(int fd, Token token, uint32_t events) {
  epoll_event event{events, {.u64 = token.Pack()}};
  const Result<> added = Succeeded(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event));
  if (!added.Is(EEXIST)) return added;
  return Succeeded(epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, fd, &event));
}

void Poller::Remove(int fd) { epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

Result<std::span<const epoll_event>> Poller::Wait(int milliseconds) {
  const Result<int> count =
      Checked(epoll_wait(epoll_.get(), events_.data(), events_.size(), milliseconds));
  if (!count.ok() && !count.Is(EINTR)) return count.error();
  return std::span<const epoll_event>(events_.data(), count.ok() ? *count : 0);
}

Result<PolledSocket> PolledSocket::Add(Poller& poller, OwnedFd socket, Token token,
                                       uint32_t events) {
  TRY(poller.Set(socket.get(), token, events));
  PolledSocket polled;
  polled.poller_ = &poller;
  polled.socket_ = std::move(socket);
  return polled;
}

}  // namespace picket::gate
