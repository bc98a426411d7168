#include "sentry/ipc/messages.h"

#include <sys/msg.h>

#include <algorithm>

namespace picket::sentry {
namespace {

using QueuedMessage = MessageQueue::Message;

size_t MemoryOf(const QueuedMessage& message) { return 96 + message.text.size(); }

std::list<QueuedMessage>::iterator Choose(std::list<QueuedMessage>& messages, int64_t type,
                                          int flags) {
  if ((flags & MSG_COPY) != 0) {  // The type is a position.
    return type >= 0 && type < std::ssize(messages) ? std::next(messages.begin(), type)
                                                    : messages.end();
  }
  if (type < 0) {
    const auto least = std::ranges::min_element(messages, {}, &QueuedMessage::type);
    return least != messages.end() && -least->type >= type ? least : messages.end();
  }
  return std::ranges::find_if(messages, [&](const QueuedMessage& message) {
    return type == 0 || (message.type == type) == ((flags & MSG_EXCEPT) == 0);
  });
}

Result<int64_t> Deliver(const QueuedMessage& message, const MessageQueues::Wanted& wanted) {
  const auto text = std::span(message.text).first(std::min(message.text.size(), wanted.size));
  TRY(wanted.memory.Write(GuestPtr<int64_t>{wanted.address}, message.type));
  TRY(wanted.memory.WriteExact(wanted.address + sizeof message.type, std::as_bytes(text)));
  return static_cast<int64_t>(text.size());
}

}  // namespace

Result<int64_t> MessageQueues::Get(const Identity& caller, key_t key, int flags) {
  const auto make = [this]() -> Result<std::unique_ptr<MessageQueue>> {
    auto queue = std::make_unique<MessageQueue>();
    queue->capacity = limits.queue_size;
    return queue;
  };
  return table_.Get(
      caller, key, flags, limits.queues, [](const MessageQueue&) -> Result<> { return Ok{}; },
      make);
}

void MessageQueues::Remove(MessageQueue& queue) {
  for (const QueuedMessage& message : queue.messages) memory_ -= MemoryOf(message);
  table_.Remove(queue);
}

WaitList::Progress MessageQueues::Send(MessageQueue& queue, const QueuedMessage& message,
                                       pid_t sender) {
  if (queue.bytes + message.text.size() > queue.capacity ||
      queue.messages.size() >= queue.capacity) {
    return std::nullopt;
  }
  if (memory_ + MemoryOf(message) > kMaxMemory) return Errno{ENOMEM};
  memory_ += MemoryOf(message);
  queue.bytes += message.text.size();
  queue.messages.push_back(message);
  queue.last_sender = sender;
  queue.sent = time(nullptr);
  return int64_t{0};
}

WaitList::Progress MessageQueues::Receive(MessageQueue& queue, const Wanted& wanted) {
  const auto chosen = Choose(queue.messages, wanted.type, wanted.flags);
  if (chosen == queue.messages.end()) return std::nullopt;
  if (chosen->text.size() > wanted.size && (wanted.flags & MSG_NOERROR) == 0) return Errno{E2BIG};
  const Result<int64_t> delivered = Deliver(*chosen, wanted);
  if ((wanted.flags & MSG_COPY) != 0) return delivered;
  // As on Linux, a bad pointer loses the message.
  memory_ -= MemoryOf(*chosen);
  queue.bytes -= chosen->text.size();
  queue.messages.erase(chosen);
  queue.last_receiver = wanted.receiver;
  queue.received = time(nullptr);
  return delivered;
}

}  // namespace picket::sentry
