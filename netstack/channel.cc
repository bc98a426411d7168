#include "netstack/channel.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>

#include "base/descriptor_room.h"

namespace picket::netstack {
namespace {

constexpr int kChannelsAtOnce = 64;

}  // namespace

size_t Poller::queued() const {
  size_t sum = 0;
  for (const auto& [token, channel] : channels_) sum += channel->queued();
  return sum;
}

// Callers count on each ready channel having had a turn. epoll puts those that it has reported
// last.
void Poller::Service() {
  size_t batches = channels_.size() / kChannelsAtOnce + 1;
  while (batches-- > 0 && ServiceSome() == kChannelsAtOnce) continue;
}

int Poller::ServiceSome() {
  std::array<epoll_event, kChannelsAtOnce> events{};
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  for (int i = 0; i < count; ++i) {
    const auto found = channels_.find(uint64_t{events[i].data.u64});
    if (found == channels_.end()) continue;
    Channel& channel = *found->second;
    channel.Flush(MSG_DONTWAIT);
    const std::function<void()> callback = channel.on_readable_;  // It may outlive the channel.
    if (callback && events[i].events != EPOLLOUT) callback();
  }
  return count;
}

Result<std::unique_ptr<Channel>> Poller::Open(OwnedFd fd, std::function<void()> on_readable) {
  if (full()) return Errno{ENOBUFS};
  cramped_ = FewAreFreeAbove(fd.get());
  auto channel = std::make_unique<Channel>(*this, std::move(fd), std::move(on_readable));
  TRY(channel->Register(EPOLL_CTL_ADD));
  return channel;
}

Channel::Channel(Poller& poller, OwnedFd fd, std::function<void()> on_readable)
    : poller_(poller),
      fd_(std::move(fd)),
      on_readable_(std::move(on_readable)),
      token_(poller.next_token_++) {
  poller_.channels_[token_] = this;
}

Channel::~Channel() {
  Register(EPOLL_CTL_DEL).IgnoreError();
  poller_.channels_.erase(token_);
}

Result<> Channel::Register(int operation) {
  epoll_event event{(on_readable_ ? EPOLLIN : 0U) | (wants_room_ ? EPOLLOUT : 0U), {.u64 = token_}};
  return Succeeded(epoll_ctl(poller_.fd(), operation, fd(), &event));
}

void Channel::Send(std::string bytes, OwnedFd passed) {
  queue_.push_back({std::move(bytes), std::move(passed)});
  Flush(MSG_DONTWAIT);
}

void Channel::Flush(int flags) {
  while (!queue_.empty() &&
         !SendMessage(fd(), queue_.front().bytes, queue_.front().fd.get(), flags).Is(EAGAIN)) {
    queue_.pop_front();
  }
  if (wants_room_ == queue_.empty()) {
    wants_room_ = !queue_.empty();
    Register(EPOLL_CTL_MOD).IgnoreError();
  }
}

}  // namespace picket::netstack
