// The sockets that the stack itself holds and serves, without ever waiting for one.
#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "base/fd.h"
#include "base/message.h"

namespace picket::netstack {

class Channel;

// Outlives its channels.
class Poller {
 public:
  Poller(OwnedFd epoll, size_t max_channels)
      : epoll_(std::move(epoll)), max_channels_(max_channels) {}

  // Readable when Service has work.
  int fd() const { return epoll_.get(); }
  size_t size() const { return channels_.size(); }
  bool full() const { return size() >= max_channels_; }
  // Whether the process had few descriptors left when the last channel was opened.
  bool cramped() const { return cramped_; }
  // How many messages wait for room, in all channels.
  size_t queued() const;
  // Does a bounded amount of that work. Not to be called from a channel's callback.
  void Service();

  // ENOBUFS past the limit. `on_readable` is called while there is something to read, or the peer
  // has gone; it may destroy any channel. Without one, the channel is only written to.
  Result<std::unique_ptr<Channel>> Open(OwnedFd fd, std::function<void()> on_readable);

 private:
  friend class Channel;

  // How many were ready.
  int ServiceSome();

  OwnedFd epoll_;
  size_t max_channels_;
  absl::flat_hash_map<uint64_t, Channel*> channels_;
  uint64_t next_token_ = 0;
  bool cramped_ = false;
};

class Channel {
 public:
  Channel(Poller& poller, OwnedFd fd, std::function<void()> on_readable);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  int fd() const { return fd_.get(); }
  // How many messages wait for room. The caller sets the bound.
  size_t queued() const { return queue_.size(); }
  // Sends a message now or later, in order. It is dropped only if the peer cannot take it at all.
  void Send(std::string bytes, OwnedFd passed = {});
  // `flags` may be MSG_DONTWAIT.
  void Flush(int flags);

 private:
  friend class Poller;

  Result<> Register(int operation);

  Poller& poller_;
  OwnedFd fd_;
  std::function<void()> on_readable_;
  uint64_t token_;
  std::deque<Message> queue_;
  bool wants_room_ = false;
};

}  // namespace picket::netstack
