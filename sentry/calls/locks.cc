// File locks. They are the host's own, but only ever on a file that the host is meant to share or
// that belongs to the sandbox: any other is first replaced by a private copy.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/syscall.h>

#include "platform/abi.h"
#include "platform/stopped_thread.h"
#include "sentry/calls/calls.h"
#include "sentry/follow_copies.h"
#include "sentry/host_wait.h"
#include "sentry/kernel.h"

namespace picket::sentry {
namespace {

// How often a thread that shares its descriptors tries a record lock again.
constexpr int kLockRetryMilliseconds = 5;

// As an error: the call starts again, once the descriptor has followed its file to the copy.
constexpr Errno kAgainOnCopy{static_cast<int>(-platform::kRestartAlways)};

Result<OwnedFd> LockableCopyOf(Task& task, GuestFd fd) {
  task.kernel().platform().SettleGifts(task.tid());  // Or closing would not release the lock.
  task.context_changed = !std::exchange(task.space()->takes_locks, true);
  const Descriptor descriptor = TRY(task.DescribeOpen(fd));
  if (descriptor.is_stray()) return Errno{ENOLCK};
  const OpenFile* file = descriptor.file();
  const bool ready = file == nullptr || !file->stand_in.empty() ||
                     TRY(file->node->PrepareToLock(fs::FileId::Of(descriptor.host_info())));
  const bool tried_before = std::exchange(task.moved_for_lock, !ready);
  if (ready) return Duplicate(descriptor.fd());
  if (!tried_before) return kAgainOnCopy;
  task.moved_for_lock = false;
  return Errno{ENOLCK};
}

Outcome Done(Result<> result) {
  return result.ok() ? Outcome(platform::Return{0}) : result.error();
}

// These belong to the open file description, so a lock on our copy of it is the guest's.
Outcome DescriptionLock(Task& task, GuestFd fd, int command, GuestPtr<struct flock> request) {
  OwnedFd file = TRY(LockableCopyOf(task, fd));
  struct flock range = TRY(task.memory().Read(request));
  const Result<> taken = Succeeded(fcntl(file.get(), F_OFD_SETLK, &range));
  if (command == F_OFD_SETLK || !taken.Is(EAGAIN)) return Done(taken);
  return WaitOnHost(task, Errno{ENOLCK}, [file = std::move(file), range]() mutable {
    return Done(Succeeded(fcntl(file.get(), F_OFD_SETLKW, &range)));
  });
}

// These belong to the descriptor table, so the guest has to make the call. While it does, nothing
// may put another file at that number.
Outcome RecordLock(Task& task, GuestFd fd, int command, Bits request) {
  TRY(LockableCopyOf(task, fd));
  const std::set<Tid>& users = task.file_table().users;
  if (users.size() == 1) return platform::Continue{};

  auto alone = [&kernel = task.kernel(), fd, command,
                request](platform::StoppedThread& thread) -> Outcome {
    const Kernel::Lock lock(kernel);
    const Result<OwnedFd> judged = LockableCopyOf(*kernel.Find(thread.tid()), fd);
    if (!judged.ok()) return FollowCopies(kernel, judged.error());
    const Result<int64_t> taken = thread.Run(
        {SYS_fcntl, {static_cast<uint64_t>(platform::Number(fd)), F_SETLK, request.value}});
    // The other threads cannot be kept stopped through a wait.
    if (command == F_SETLKW && taken.Is(EAGAIN))
      return platform::Park{nullptr, kLockRetryMilliseconds};
    return platform::Return{TRY(taken)};
  };
  return platform::Steer{std::move(alone), {users.begin(), users.end()}};
}

}  // namespace

Outcome SysFlock(Task& task, GuestFd fd, int operation) {
  const int kind = operation & ~LOCK_NB;
  if (kind != LOCK_SH && kind != LOCK_EX && kind != LOCK_UN) return Errno{EINVAL};
  OwnedFd file = TRY(LockableCopyOf(task, fd));
  const Result<> taken = Succeeded(flock(file.get(), kind | LOCK_NB));
  if (kind != operation || !taken.Is(EWOULDBLOCK)) return Done(taken);
  return WaitOnHost(task, Errno{ENOLCK}, [file = std::move(file), kind] {
    return Done(Succeeded(flock(file.get(), kind)));
  });
}

// Only commands that are not on the direct list come here.
Outcome SysFcntl(Task& task, GuestFd fd, int command, Bits argument) {
  switch (command) {
    case F_GETLK:
    case F_OFD_GETLK:
      TRY(LockableCopyOf(task, fd));
      return platform::Continue{};  // It changes nothing, whichever file it meets.
    case F_SETLK:
    case F_SETLKW:
      return RecordLock(task, fd, command, argument);
    case F_OFD_SETLK:
    case F_OFD_SETLKW:
      return DescriptionLock(task, fd, command, {argument.value});
    case F_NOTIFY:
      TRY(task.DescribeOpen(fd));
      // With no event it cancels the descriptor's watch, and there can be none.
      if ((static_cast<uint32_t>(argument.value) & ~DN_MULTISHOT) != 0) return Errno{EINVAL};
      return platform::Return{0};
    default:
      TRY(task.DescribeOpen(fd));
      return Errno{EINVAL};
  }
}

}  // namespace picket::sentry
