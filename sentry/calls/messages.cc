// System V message queues. See ipc/ipc.h.

#include <linux/capability.h>
#include <sys/msg.h>

#include "sentry/calls/calls.h"
#include "sentry/ipc/ipc.h"
#include "sentry/kernel.h"

namespace picket::sentry {
namespace {

constexpr int kMessageStatAny = 13;  // MSG_STAT_ANY.

// `otherwise` is for a call that may not wait.
Outcome UseQueue(Task& task, MessageQueue& queue, int flags, Errno otherwise,
                 WaitList::Attempt attempt) {
  if (const WaitList::Progress done = attempt()) {
    queue.waiters.Retry();
    return platform::Return{TRY(*done)};
  }
  if ((flags & IPC_NOWAIT) != 0) return otherwise;
  return queue.waiters.Wait(task, std::move(attempt), {});
}

Result<int64_t> MessageLimits(Task& task, int command, GuestPtr<msginfo> out) {
  const MessageQueues& all = task.kernel().ipc().messages();
  // The constants are Linux's, which does not use them.
  msginfo info{.msgpool = 512000,
               .msgmap = 16384,
               .msgmax = all.limits.message_size,
               .msgmnb = all.limits.queue_size,
               .msgmni = all.limits.queues,
               .msgssz = 16,
               .msgtql = 16384,
               .msgseg = 0xffff};
  if (command == MSG_INFO) {
    info.msgpool = info.msgmap = info.msgtql = 0;
    for (const auto& [slot, queue] : all.table().slots()) {
      ++info.msgpool;
      info.msgmap += static_cast<int>(queue->messages.size());
      info.msgtql += static_cast<int>(queue->bytes);
    }
  }
  TRY(task.memory().Write(out, info));
  return all.table().last_slot();
}

Result<int64_t> QueueStatus(Task& task, int id, int command, GuestPtr<msqid_ds> out) {
  const auto& table = task.kernel().ipc().messages().table();
  const MessageQueue& queue = *TRY(command == IPC_STAT ? table.Find(id) : table.FindInSlot(id));
  if (command != kMessageStatAny) TRY(CheckIpcAccess(task.identity(), queue.permissions, S_IROTH));
  msqid_ds status{};
  status.msg_perm = queue.permissions;
  status.msg_stime = queue.sent;
  status.msg_rtime = queue.received;
  status.msg_ctime = queue.changed;
  status.__msg_cbytes = queue.bytes;
  status.msg_qnum = queue.messages.size();
  status.msg_qbytes = queue.capacity;
  status.msg_lspid = queue.last_sender;
  status.msg_lrpid = queue.last_receiver;
  TRY(task.memory().Write(out, status));
  return int64_t{command == IPC_STAT ? 0 : queue.id};
}

Result<> ControlQueue(Task& task, int id, int command, GuestPtr<msqid_ds> request) {
  const msqid_ds wanted = command == IPC_SET ? TRY(task.memory().Read(request)) : msqid_ds{};
  MessageQueues& all = task.kernel().ipc().messages();
  MessageQueue& queue = *TRY(all.table().Find(id));
  TRY(CheckIpcControl(task.identity(), queue.permissions, CAP_SYS_ADMIN));
  if (command == IPC_RMID) {
    all.Remove(queue);
    return Ok{};
  }
  if (wanted.msg_qbytes > static_cast<size_t>(all.limits.queue_size) &&
      !task.identity().Has(CAP_SYS_RESOURCE)) {
    return Errno{EPERM};
  }
  TRY(SetPermissions(queue.permissions, wanted.msg_perm));
  queue.capacity = wanted.msg_qbytes;
  queue.changed = time(nullptr);
  queue.waiters.Retry();
  return Ok{};
}

}  // namespace

Result<int64_t> SysMsgget(Task& task, int key, Bits flags) {
  return task.kernel().ipc().messages().Get(task.identity(), key, static_cast<int>(flags.value));
}

Outcome SysMsgsnd(Task& task, int id, GuestBuffer buffer, size_t size, Bits flags) {
  MessageQueues& all = task.kernel().ipc().messages();
  MessageQueue::Message message{TRY(task.memory().Read(GuestPtr<int64_t>{buffer.address}))};
  if (size > static_cast<size_t>(all.limits.message_size) || id < 0 || message.type < 1)
    return Errno{EINVAL};
  message.text = TRY(task.memory().ReadBytes(buffer.address + sizeof message.type, size));
  MessageQueue& queue = *TRY(all.table().Reach(task.identity(), id, S_IWOTH));
  return UseQueue(task, queue, static_cast<int>(flags.value), Errno{EAGAIN},
                  [&all, &queue, message = std::move(message), sender = task.guest_pid()] {
                    return all.Send(queue, message, sender);
                  });
}

Outcome SysMsgrcv(Task& task, int id, GuestBuffer buffer, int64_t size, int64_t type, Bits flags) {
  const auto given = static_cast<int>(flags.value);
  if (id < 0 || size < 0) return Errno{EINVAL};
  if ((given & MSG_COPY) != 0 && (given & (MSG_EXCEPT | IPC_NOWAIT)) != IPC_NOWAIT)
    return Errno{EINVAL};
  MessageQueues& all = task.kernel().ipc().messages();
  MessageQueue& queue = *TRY(all.table().Reach(task.identity(), id, S_IROTH));
  const MessageQueues::Wanted wanted{type,          given,          static_cast<size_t>(size),
                                     task.memory(), buffer.address, task.guest_pid()};
  return UseQueue(task, queue, given, Errno{ENOMSG},
                  [&all, &queue, wanted] { return all.Receive(queue, wanted); });
}

Result<int64_t> SysMsgctl(Task& task, int id, int command, GuestBuffer buffer) {
  if (id < 0) return Errno{EINVAL};
  switch (command) {
    case IPC_INFO:
    case MSG_INFO:
      return MessageLimits(task, command, {buffer.address});
    case IPC_STAT:
    case MSG_STAT:
    case kMessageStatAny:
      return QueueStatus(task, id, command, {buffer.address});
    case IPC_SET:
    case IPC_RMID:
      TRY(ControlQueue(task, id, command, {buffer.address}));
      return int64_t{0};
    default:
      return Errno{EINVAL};
  }
}

}  // namespace picket::sentry
