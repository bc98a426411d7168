// POSIX message queues. See ipc/posix_queues.h.

#include <fcntl.h>
#include <mqueue.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <algorithm>

#include "platform/stopped_thread.h"
#include "sentry/call_timeout.h"
#include "sentry/calls/calls.h"
#include "sentry/calls/paths.h"
#include "sentry/ipc/ipc.h"
#include "sentry/kernel.h"
#include "sentry/socket_call.h"
#include "sentry/sweep.h"

namespace picket::sentry {
namespace {

// Of a cookie for SIGEV_THREAD, whose last byte says what became of the request.
constexpr size_t kCookieSize = 32;
enum class CookieEnd : uint8_t { kWokenUp = 1, kRemoved = 2 };

struct HeldQueue {
  Descriptor descriptor;
  std::shared_ptr<PosixQueue> queue;
  int flags = 0;

  PosixQueue* operator->() const { return queue.get(); }
};

Result<HeldQueue> HeldQueueOf(const Task& task, GuestFd fd) {
  Descriptor descriptor = TRY(task.DescribeOpen(fd));
  auto queue = descriptor.file() == nullptr
                   ? nullptr
                   : std::dynamic_pointer_cast<PosixQueue>(descriptor.file()->node);
  if (!queue) return Errno{EBADF};
  const int flags = TRY(Checked(fcntl(descriptor.fd(), F_GETFL)));
  return HeldQueue{std::move(descriptor), std::move(queue), flags};
}

Result<absl::Time> CopyDeadline(const Task& task, GuestPtr<const timespec> at) {
  return at.null() ? absl::InfiniteFuture()
                   : absl::UnixEpoch() + TRY(CopyTimeout(task.memory(), at));
}

void EndCookie(const PosixQueue::Listener& listener, CookieEnd end) {
  const std::shared_ptr<netstack::Socket> socket = listener.socket.lock();
  if (socket) socket->Post(listener.cookie.substr(0, kCookieSize - 1) + static_cast<char>(end));
}

// A request ends when its process closes the queue. Closes are not trapped, so we look.
void DropStaleListener(Kernel& kernel, PosixQueue& queue) {
  if (!queue.listener) return;
  const Task* owner = kernel.Find(queue.listener->process);
  const Result<std::vector<GuestFd>> fds =
      owner != nullptr ? owner->ListDescriptors() : Errno{ESRCH};
  const auto is_queue = [&](GuestFd fd) {
    const Result<HeldQueue> held = HeldQueueOf(*owner, fd);
    return held.ok() && held->queue.get() == &queue;
  };
  if (fds.ok() && std::ranges::any_of(*fds, is_queue)) return;
  EndCookie(*queue.listener, CookieEnd::kRemoved);
  queue.listener.reset();
}

// Ends a send that has put the first message into a queue that nobody was waiting on.
Outcome NotifyListener(Task& sender, PosixQueue& queue) {
  DropStaleListener(sender.kernel(), queue);
  const std::optional<PosixQueue::Listener> listener = std::exchange(queue.listener, std::nullopt);
  if (listener) EndCookie(*listener, CookieEnd::kWokenUp);
  if (!listener || listener->event.sigev_notify != SIGEV_SIGNAL) return platform::Return{0};
  siginfo_t info{};
  info.si_signo = listener->event.sigev_signo;
  info.si_code = SI_MESGQ;
  info.si_pid = sender.guest_pid();
  info.si_uid = sender.identity().users().real;
  info.si_value = listener->event.sigev_value;
  // From outside the guest's PID namespace, a signal would lose its sender.
  return platform::Steer{[info,
                          target = listener->number](platform::StoppedThread& thread) -> Outcome {
    const GuestPtr<siginfo_t> at{thread.FreeStack(sizeof info)};
    if (platform::GuestMemory(thread.tid()).Write(at, info).ok()) {
      thread
          .Run({SYS_rt_sigqueueinfo,
                {static_cast<uint64_t>(target), static_cast<uint64_t>(info.si_signo), at.address}})
          .IgnoreError();
    }
    return platform::Return{0};
  }};
}

Outcome AwaitQueue(Task& task, const HeldQueue& held, absl::Time deadline,
                   WaitList::Attempt attempt) {
  if ((held.flags & O_NONBLOCK) != 0) return Errno{EAGAIN};
  return held->waiters.Wait(task, std::move(attempt), {.deadline = deadline});
}

Result<std::shared_ptr<PosixQueue>> FindOrCreateQueue(Task& task, const std::string& name,
                                                      int flags, mode_t mode,
                                                      std::optional<PosixQueue::Shape> shape) {
  PosixQueues& all = task.kernel().ipc().posix_queues();
  const fs::Credentials& who = task.identity().ForFiles();
  Result<std::shared_ptr<PosixQueue>> queue = all.Find(name);
  if (queue.Is(ENOENT) && (flags & O_CREAT) != 0) {
    queue = all.Create(who, name, mode, shape);
    // It takes two sweeps to let go of those that are unlinked and closed.
    for (int sweeps = 0; sweeps < 2 && queue.Is(ENOMEM); ++sweeps) {
      SweepOpenFiles(task.kernel());
      queue = all.Create(who, name, mode, shape);
    }
    return queue;
  }
  const fs::Attributes attributes = TRY(TRY(queue)->Stat());
  if ((flags & O_CREAT) != 0 && (flags & O_EXCL) != 0) return Errno{EEXIST};
  const int access = flags & O_ACCMODE;
  if (access == O_ACCMODE) return Errno{EINVAL};
  if (!who.Permits(attributes, (access != O_WRONLY ? R_OK : 0) | (access != O_RDONLY ? W_OK : 0)))
    return Errno{EACCES};
  return queue;
}

}  // namespace

Outcome SysMqOpen(Task& task, GuestString name, OpenFlags flags, Mode mode,
                  GuestBuffer attributes) {
  std::optional<PosixQueue::Shape> shape;
  if (!attributes.null()) {
    const mq_attr given = TRY(task.memory().Read(GuestPtr<mq_attr>{attributes.address}));
    shape = {given.mq_maxmsg, given.mq_msgsize};
  }
  const std::string copy = TRY(CopyPath(task, name));
  TRY(CheckRoomForDescriptor(task));
  const std::shared_ptr<PosixQueue> queue = TRY(FindOrCreateQueue(
      task, copy, flags.value, mode.value & 07777 & ~task.context().umask, shape));
  OwnedFd fd = TRY(
      task.kernel().view().host().Reopen(queue->pipe(), flags.value & (O_ACCMODE | O_NONBLOCK)));
  TRY(task.kernel().open_files().Note(fd.get(), queue));
  return platform::GiveFd{std::move(fd), /*close_on_exec=*/true};
}

Result<> SysMqUnlink(Task& task, GuestString name) {
  return task.kernel().ipc().posix_queues().Unlink(task.identity().ForFiles(),
                                                   TRY(CopyPath(task, name)));
}

Outcome SysMqTimedsend(Task& task, GuestFd fd, GuestBytes message, size_t size, unsigned priority,
                       GuestPtr<const timespec> timeout) {
  const absl::Time deadline = TRY(CopyDeadline(task, timeout));
  if (priority >= PosixQueues::kPriorities) return Errno{EINVAL};
  const HeldQueue held = TRY(HeldQueueOf(task, fd));
  if ((held.flags & O_ACCMODE) == O_RDONLY) return Errno{EBADF};
  if (size > static_cast<size_t>(held->shape().message_size)) return Errno{EMSGSIZE};
  PosixQueue& queue = *held.queue;
  auto attempt = [&queue, text = TRY(task.memory().ReadBytes(message.address, size)), priority] {
    return queue.Send(text, priority);
  };
  if (!attempt()) return AwaitQueue(task, held, deadline, std::move(attempt));
  const bool taken = queue.waiters.Retry();
  queue.ShowState();
  return !taken && queue.size() == 1 ? NotifyListener(task, queue) : platform::Return{0};
}

Outcome SysMqTimedreceive(Task& task, GuestFd fd, GuestBuffer out, size_t size,
                          GuestPtr<unsigned> priority, GuestPtr<const timespec> timeout) {
  const absl::Time deadline = TRY(CopyDeadline(task, timeout));
  const HeldQueue held = TRY(HeldQueueOf(task, fd));
  if ((held.flags & O_ACCMODE) == O_WRONLY) return Errno{EBADF};
  if (size < static_cast<size_t>(held->shape().message_size)) return Errno{EMSGSIZE};
  PosixQueue& queue = *held.queue;
  auto attempt = [&queue, memory = task.memory(), out, priority] {
    return queue.Receive(memory, out, priority);
  };
  const WaitList::Progress done = attempt();
  if (!done) return AwaitQueue(task, held, deadline, attempt);
  queue.waiters.Retry();
  queue.ShowState();
  return platform::Return{TRY(*done)};
}

Result<> SysMqNotify(Task& task, GuestFd fd, GuestBuffer request) {
  PosixQueue::Listener listener{task.process().leader, task.guest_pid()};
  if (!request.null()) {
    const sigevent& event = listener.event =
        TRY(task.memory().Read(GuestPtr<sigevent>{request.address}));
    if (event.sigev_notify == SIGEV_THREAD) {
      listener.cookie = TRY(task.memory().ReadBytes(
          reinterpret_cast<uint64_t>(event.sigev_value.sival_ptr), kCookieSize));
      const SocketCall call = TRY(SocketCall::Begin(task, GuestFd{event.sigev_signo}));
      if (call->family() != AF_NETLINK) return Errno{EINVAL};
      listener.socket = call->weak_from_this();
    } else if (event.sigev_notify != SIGEV_NONE &&
               (event.sigev_notify != SIGEV_SIGNAL ||
                static_cast<unsigned>(event.sigev_signo) >= NSIG)) {
      return Errno{EINVAL};
    }
  }
  const HeldQueue held = TRY(HeldQueueOf(task, fd));
  DropStaleListener(task.kernel(), *held.queue);
  std::optional<PosixQueue::Listener>& current = held->listener;
  if (!request.null()) {
    if (current) return Errno{EBUSY};
    current = std::move(listener);
  } else if (current && current->process == listener.process) {
    EndCookie(*current, CookieEnd::kRemoved);
    current.reset();
  }
  return Ok{};
}

Result<> SysMqGetsetattr(Task& task, GuestFd fd, GuestBuffer wanted, GuestBuffer out) {
  const long flags =
      wanted.null() ? 0 : TRY(task.memory().Read(GuestPtr<mq_attr>{wanted.address})).mq_flags;
  if ((flags & ~O_NONBLOCK) != 0) return Errno{EINVAL};
  const HeldQueue held = TRY(HeldQueueOf(task, fd));
  const int nonblocking = flags != 0 ? 1 : 0;
  if (!wanted.null()) TRY(Succeeded(ioctl(held.descriptor.fd(), FIONBIO, &nonblocking)));
  if (out.null()) return Ok{};
  return task.memory().Write(GuestPtr<mq_attr>{out.address},
                             {held.flags & O_NONBLOCK, held->shape().messages,
                              held->shape().message_size, static_cast<long>(held->size())});
}

}  // namespace picket::sentry
