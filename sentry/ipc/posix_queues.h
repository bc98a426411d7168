// POSIX message queues.
//
// The guest's descriptor is of a pipe that holds no messages. It has the access mode and
// O_NONBLOCK, and the sentry keeps the pipe empty, half full or full, so that it polls as the queue
// should.
#pragma once

#include <csignal>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "fs/node.h"
#include "sentry/ipc/wait_list.h"

namespace picket::netstack {
class Socket;
}

namespace picket::sentry {

// Send and Receive do not wake the waiters.
class PosixQueue final : public fs::Node {
 public:
  struct Shape {
    int64_t messages = 0;
    int64_t message_size = 0;
  };

  // Who asked mq_notify to be told of the next message.
  struct Listener {
    Tid process{};
    pid_t number = 0;  // As the guest knows it.
    sigevent event{};
    // For SIGEV_THREAD, which libc builds on a netlink socket.
    std::weak_ptr<netstack::Socket> socket;
    std::string cookie;
  };

  PosixQueue(std::string name, Shape shape, const fs::Attributes& attributes, OwnedFd pipe,
             size_t& memory);
  ~PosixQueue() override;

  std::string DisplayPath() const override;
  Result<fs::Attributes> Stat() override { return attributes_; }
  Result<struct statfs> StatFs() override;
  Result<> Change(const fs::AttributeChange& change) override;

  int pipe() const { return pipe_.get(); }
  const Shape& shape() const { return shape_; }
  size_t size() const { return messages_.size(); }
  void MarkUnlinked() { attributes_.links = 0; }

  WaitList::Progress Send(const std::string& text, unsigned priority);
  WaitList::Progress Receive(platform::GuestMemory memory, GuestBuffer out,
                             GuestPtr<unsigned> priority);
  // Makes the pipe poll as the queue now should.
  void ShowState() const;

  WaitList waiters;
  std::optional<Listener> listener;

 private:
  std::string name_;
  Shape shape_;
  fs::Attributes attributes_;
  OwnedFd pipe_;
  size_t& memory_;
  std::multimap<unsigned, std::string, std::greater<>> messages_;  // By priority, then by age.
};

class PosixQueues {
 public:
  static constexpr int64_t kMagic = 0x19800202;
  static constexpr unsigned kPriorities = 32768;
  // Whatever the limits say: what all queues could hold together, with those that have no name.
  static constexpr size_t kMaxMemory = size_t{64} << 20;

  struct Limits {
    int default_messages = 10;
    int messages = 10;
    int default_message_size = 8192;
    int message_size = 8192;
    int queues = 256;
  } limits;

  Result<std::shared_ptr<PosixQueue>> Find(const std::string& name) const;
  // ENOMEM may pass once the open files have been swept.
  Result<std::shared_ptr<PosixQueue>> Create(const fs::Credentials& creator,
                                             const std::string& name, mode_t mode,
                                             std::optional<PosixQueue::Shape> shape);
  Result<> Unlink(const fs::Credentials& caller, const std::string& name);

 private:
  size_t memory_ = 0;
  uint64_t next_inode_ = 2;
  std::map<std::string, std::shared_ptr<PosixQueue>> by_name_;
};

}  // namespace picket::sentry
