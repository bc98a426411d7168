#include "sentry/ipc/posix_queues.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/strings.h"
#include "fs/host_file.h"
#include "platform/abi.h"

namespace picket::sentry {
namespace {

constexpr size_t kPipeSlot = platform::kPageSize;

// The fixed part bounds the number of queues, each of which costs the sentry a descriptor.
size_t MemoryOf(const PosixQueue::Shape& shape) {
  return (size_t{64} << 10) + shape.messages * (96 + shape.message_size);
}

// Both ends in one descriptor, with room for two pages.
Result<OwnedFd> MakeStatePipe() {
  std::array<int, 2> ends{};
  TRY(Succeeded(pipe2(ends.data(), O_CLOEXEC)));
  const OwnedFd reader(ends[0]);
  const OwnedFd writer(ends[1]);
  TRY(Checked(fcntl(reader.get(), F_SETPIPE_SZ, 2 * kPipeSlot)));
  return OpenAt(AT_FDCWD, fs::Host::PathOf(reader.get()), O_RDWR | O_NONBLOCK);
}

Result<> CheckQueueName(const std::string& name) {
  if (name.empty()) return Errno{ENOENT};
  if (name == "." || name == ".." || name.find('/') != std::string::npos) return Errno{EACCES};
  if (name.size() > NAME_MAX) return Errno{ENAMETOOLONG};
  return Ok{};
}

}  // namespace

PosixQueue::PosixQueue(std::string name, Shape shape, const fs::Attributes& attributes,
                       OwnedFd pipe, size_t& memory)
    : Node(S_IFREG),
      name_(std::move(name)),
      shape_(shape),
      attributes_(attributes),
      pipe_(std::move(pipe)),
      memory_(memory) {
  memory_ += MemoryOf(shape_);
}

PosixQueue::~PosixQueue() { memory_ -= MemoryOf(shape_); }

std::string PosixQueue::DisplayPath() const {
  return Cat("/", name_, attributes_.links == 0 ? " (deleted)" : "");
}

Result<struct statfs> PosixQueue::StatFs() {
  struct statfs info {};
  info.f_type = PosixQueues::kMagic;
  info.f_namelen = NAME_MAX;
  return info;
}

Result<> PosixQueue::Change(const fs::AttributeChange& change) {
  if (change.sets_times()) return Errno{EPERM};
  attributes_.mode = S_IFREG | change.mode.value_or(attributes_.mode & 07777);
  attributes_.uid = change.uid.value_or(attributes_.uid);
  attributes_.gid = change.gid.value_or(attributes_.gid);
  return Ok{};
}

WaitList::Progress PosixQueue::Send(const std::string& text, unsigned priority) {
  if (std::ssize(messages_) >= shape_.messages) return std::nullopt;
  messages_.emplace(priority, text);
  return int64_t{0};
}

WaitList::Progress PosixQueue::Receive(platform::GuestMemory memory, GuestBuffer out,
                                       GuestPtr<unsigned> priority) {
  if (messages_.empty()) return std::nullopt;
  const auto message = messages_.extract(messages_.begin());
  if (!priority.null()) TRY(memory.Write(priority, message.key()));
  TRY(memory.WriteExact(out.address, std::as_bytes(std::span(message.mapped()))));
  return static_cast<int64_t>(message.mapped().size());
}

void PosixQueue::ShowState() const {
  // Afresh each time: that raises an edge for epoll, and mends what the guest has read or written.
  std::array<char, 2 * kPipeSlot> pages{};
  std::ignore = read(pipe_.get(), pages.data(), pages.size());
  const size_t slots = messages_.empty() ? 0 : (std::ssize(messages_) < shape_.messages ? 1 : 2);
  std::ignore = write(pipe_.get(), pages.data(), slots * kPipeSlot);
}

Result<std::shared_ptr<PosixQueue>> PosixQueues::Find(const std::string& name) const {
  TRY(CheckQueueName(name));
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) return Errno{ENOENT};
  return found->second;
}

Result<std::shared_ptr<PosixQueue>> PosixQueues::Create(const fs::Credentials& creator,
                                                        const std::string& name, mode_t mode,
                                                        std::optional<PosixQueue::Shape> shape) {
  TRY(CheckQueueName(name));
  const bool exempt = creator.Has(CAP_SYS_RESOURCE);
  if (std::ssize(by_name_) >= limits.queues && !exempt) return Errno{ENOSPC};
  if (!shape) {
    shape = {std::min(limits.default_messages, limits.messages),
             std::min(limits.default_message_size, limits.message_size)};
  }
  // The second of each pair is Linux's hard limit.
  if (shape->messages <= 0 || shape->messages > (exempt ? 65536 : limits.messages) ||
      shape->message_size <= 0 || shape->message_size > (exempt ? 16 << 20 : limits.message_size)) {
    return Errno{EINVAL};
  }
  if (memory_ + MemoryOf(*shape) > kMaxMemory) return Errno{ENOMEM};
  const fs::Time now = fs::Time::Now();
  const fs::Attributes attributes{.mode = S_IFREG | mode,
                                  .uid = creator.uid,
                                  .gid = creator.gid,
                                  .inode = next_inode_++,
                                  .accessed = now,
                                  .modified = now,
                                  .changed = now};
  auto queue =
      std::make_shared<PosixQueue>(name, *shape, attributes, TRY(MakeStatePipe()), memory_);
  by_name_[name] = queue;
  return queue;
}

Result<> PosixQueues::Unlink(const fs::Credentials& caller, const std::string& name) {
  const std::shared_ptr<PosixQueue> queue = TRY(Find(name));
  // They lie in a sticky directory of root's.
  if (caller.uid != 0 && !caller.Controls(TRY(queue->Stat()))) return Errno{EPERM};
  queue->MarkUnlinked();
  by_name_.erase(name);
  return Ok{};
}

}  // namespace picket::sentry
