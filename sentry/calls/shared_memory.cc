// System V shared memory (see ipc/segments.h). The guest's own thread makes the calls, so that the
// process ids in a segment's status are the guest's.

#include <linux/capability.h>
#include <sys/syscall.h>

#include "platform/stopped_thread.h"
#include "sentry/calls/calls.h"
#include "sentry/ipc/ipc.h"
#include "sentry/kernel.h"

namespace picket::sentry {
namespace {

using platform::StoppedThread;
using Segment = Segments::Segment;

uint64_t Argument(int value) { return static_cast<uint32_t>(value); }

// The segment, if the caller owns it or has the capability.
Result<Segment*> FindOwned(Task& task, int id, int capability) {
  Segment* segment = TRY(task.kernel().ipc().segments().Find(id));
  TRY(CheckIpcControl(task.identity(), segment->permissions, capability));
  return segment;
}

// Does `work` once the caller is stopped, with the kernel's lock.
template <typename Work>
Outcome WhileStopped(Task& task, Work work) {
  return platform::Steer{[&kernel = task.kernel(), work](StoppedThread& thread) -> Outcome {
    const Kernel::Lock lock(kernel);
    Task* caller = kernel.Find(thread.tid());
    if (caller == nullptr) return Errno{ESRCH};
    return platform::Return{TRY(work(*caller, thread))};
  }};
}

Result<int64_t> Create(Task& task, StoppedThread& thread, int key, uint64_t size, int flags) {
  if ((flags & SHM_HUGETLB) != 0) return Errno{EPERM};
  TRY(Segments::CheckRoom(size));
  const int host_flags = IPC_CREAT | IPC_EXCL | (flags & SHM_NORESERVE) | kIpcModeBits;
  const int64_t id = TRY(thread.Run({SYS_shmget, {Argument(key), size, Argument(host_flags)}}));
  task.kernel().ipc().segments().Add(
      {{static_cast<int>(id), NewPermissions(task.identity(), key, flags)},
       size,
       task.guest_pid()});
  return id;
}

Result<int64_t> Get(Task& task, StoppedThread& thread, int key, uint64_t size, int flags) {
  if (key == IPC_PRIVATE) return Create(task, thread, key, size, flags);
  const bool create = (flags & IPC_CREAT) != 0;
  const Result<int64_t> found = thread.Run({SYS_shmget, {Argument(key)}});
  if (found.Is(ENOENT) && create) return Create(task, thread, key, size, flags);
  const Segment* segment = TRY(task.kernel().ipc().segments().Find(TRY(found)));
  if (create && (flags & IPC_EXCL) != 0) return Errno{EEXIST};
  if (size > segment->size) return Errno{EINVAL};
  TRY(CheckIpcAccess(task.identity(), segment->permissions, flags & kIpcModeBits));
  return found;
}

// The host writes the status, and we mend its owners and mode.
Result<int64_t> Status(Task& task, StoppedThread& thread, int id, int command,
                       GuestPtr<shmid_ds> out) {
  Segments& segments = task.kernel().ipc().segments();
  const Segment& segment = *TRY(command == IPC_STAT ? segments.Find(id) : segments.FindInSlot(id));
  if (command != SHM_STAT_ANY) TRY(CheckIpcAccess(task.identity(), segment.permissions, S_IROTH));
  const int64_t result =
      TRY(thread.Run({SYS_shmctl, {Argument(id), Argument(command), out.address}}));
  shmid_ds status = TRY(task.memory().Read(out));
  segment.Mend(status);
  TRY(task.memory().Write(out, status));
  return result;
}

Result<int64_t> SegmentLimits(Task& task, StoppedThread& thread, GuestPtr<shminfo> out) {
  const int64_t last_slot = TRY(thread.Run({SYS_shmctl, {0, IPC_INFO, out.address}}));
  TRY(task.memory().Write(out, {.shmmax = Segments::MaxBytes(),
                                .shmmin = 1,
                                .shmmni = Segments::kMaxCount,
                                .shmseg = Segments::kMaxCount,
                                .shmall = Segments::MaxPages()}));
  return last_slot;
}

Outcome SetOwners(Task& task, int id, GuestPtr<shmid_ds> request) {
  const ipc_perm wanted = TRY(task.memory().Read(request)).shm_perm;
  Segment& segment = *TRY(FindOwned(task, id, CAP_SYS_ADMIN));
  TRY(SetPermissions(segment.permissions, wanted));
  segment.changed = time(nullptr);
  return platform::Return{0};
}

}  // namespace

Outcome SysShmget(Task& task, int key, uint64_t size, Bits flags) {
  return WhileStopped(task, [=](Task& caller, StoppedThread& thread) {
    return Get(caller, thread, key, size, static_cast<int>(flags.value));
  });
}

Outcome SysShmat(Task& task, int id, GuestBuffer /*address*/, Bits flags) {
  const unsigned wanted = S_IROTH | ((flags.value & SHM_RDONLY) != 0 ? 0 : S_IWOTH) |
                          ((flags.value & SHM_EXEC) != 0 ? S_IXOTH : 0);
  TRY(CheckIpcAccess(task.identity(), TRY(task.kernel().ipc().segments().Find(id))->permissions,
                     wanted));
  return platform::Continue{};
}

Outcome SysShmctl(Task& task, int id, int command, GuestBuffer buffer) {
  if (id < 0) return Errno{EINVAL};
  switch (command) {
    case IPC_STAT:
    case SHM_STAT:
    case SHM_STAT_ANY:
      return WhileStopped(task, [=](Task& caller, StoppedThread& thread) {
        return Status(caller, thread, id, command, {buffer.address});
      });
    case IPC_INFO:
      return WhileStopped(task, [=](Task& caller, StoppedThread& thread) {
        return SegmentLimits(caller, thread, {buffer.address});
      });
    case IPC_SET:
      return SetOwners(task, id, {buffer.address});
    case IPC_RMID:
    case SHM_LOCK:
    case SHM_UNLOCK:
      TRY(FindOwned(task, id, command == IPC_RMID ? CAP_SYS_ADMIN : CAP_IPC_LOCK));
      return platform::Continue{};
    case SHM_INFO:
      return platform::Continue{};
    default:
      return Errno{EINVAL};
  }
}

}  // namespace picket::sentry
