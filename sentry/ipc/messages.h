// System V message queues.
#pragma once

#include <list>
#include <string>

#include "sentry/ipc/id_table.h"
#include "sentry/ipc/wait_list.h"

namespace picket::sentry {

struct MessageQueue : IpcObject {
  struct Message {
    int64_t type = 0;
    std::string text;
  };

  std::list<Message> messages;
  size_t bytes = 0;
  size_t capacity = 0;  // In bytes, and in messages.
  pid_t last_sender = 0;
  pid_t last_receiver = 0;
  time_t sent = 0;
  time_t received = 0;
  WaitList waiters;
};

// Send and Receive do not wake the waiters.
class MessageQueues {
 public:
  // Whatever the limits say: the memory of all messages together.
  static constexpr size_t kMaxMemory = size_t{64} << 20;

  struct Limits {
    int message_size = 8192;
    int queue_size = 16384;
    int queues = 32000;
  } limits;

  // What msgrcv asks for.
  struct Wanted {
    int64_t type = 0;
    int flags = 0;
    size_t size = 0;
    platform::GuestMemory memory;
    uint64_t address = 0;
    pid_t receiver = 0;
  };

  const IdTable<MessageQueue>& table() const { return table_; }

  Result<int64_t> Get(const Identity& caller, key_t key, int flags);
  void Remove(MessageQueue& queue);
  WaitList::Progress Send(MessageQueue& queue, const MessageQueue::Message& message, pid_t sender);
  WaitList::Progress Receive(MessageQueue& queue, const Wanted& wanted);

 private:
  IdTable<MessageQueue> table_;
  size_t memory_ = 0;
};

}  // namespace picket::sentry
