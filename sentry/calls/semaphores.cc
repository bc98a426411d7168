// System V semaphores. See ipc/ipc.h.

#include <linux/capability.h>

#include <algorithm>

#include "sentry/call_timeout.h"
#include "sentry/calls/calls.h"
#include "sentry/ipc/ipc.h"
#include "sentry/kernel.h"

namespace picket::sentry {
namespace {

Semaphores::User SemaphoreUser(Task& task) { return {task.process().leader, task.guest_pid()}; }

Result<int64_t> SemaphoreLimits(Task& task, int command, GuestPtr<seminfo> out) {
  const Semaphores& all = task.kernel().ipc().semaphores();
  const Semaphores::Limits& limits = all.limits;
  const bool in_use = command == SEM_INFO;
  TRY(task.memory().Write(
      out, {.semmap = limits.in_all,
            .semmni = limits.sets,
            .semmns = limits.in_all,
            .semmnu = limits.in_all,
            .semmsl = limits.in_set,
            .semopm = limits.operations,
            .semume = limits.operations,
            .semusz = in_use ? static_cast<int>(all.table().slots().size()) : 20,
            .semvmx = Semaphores::kMaxValue,
            .semaem = in_use ? static_cast<int>(all.member_count()) : Semaphores::kMaxValue}));
  return all.table().last_slot();
}

Result<int64_t> SemaphoreStatus(Task& task, int id, int command, GuestPtr<semid_ds> out) {
  const auto& table = task.kernel().ipc().semaphores().table();
  const SemaphoreSet& set = *TRY(command == IPC_STAT ? table.Find(id) : table.FindInSlot(id));
  if (command != SEM_STAT_ANY) TRY(CheckIpcAccess(task.identity(), set.permissions, S_IROTH));
  semid_ds status{};
  status.sem_perm = set.permissions;
  status.sem_otime = set.operated;
  status.sem_ctime = set.changed;
  status.sem_nsems = set.members.size();
  TRY(task.memory().Write(out, status));
  return int64_t{command == IPC_STAT ? 0 : set.id};
}

Result<> ControlSemaphores(Task& task, int id, int command, GuestPtr<semid_ds> request) {
  const ipc_perm wanted =
      command == IPC_SET ? TRY(task.memory().Read(request)).sem_perm : ipc_perm{};
  Semaphores& all = task.kernel().ipc().semaphores();
  SemaphoreSet& set = *TRY(all.table().Find(id));
  TRY(CheckIpcControl(task.identity(), set.permissions, CAP_SYS_ADMIN));
  if (command == IPC_RMID) {
    all.Remove(set);
    return Ok{};
  }
  TRY(SetPermissions(set.permissions, wanted));
  set.changed = time(nullptr);
  return Ok{};
}

Result<> AllSemaphores(Task& task, int id, int command, uint64_t address) {
  Semaphores& all = task.kernel().ipc().semaphores();
  SemaphoreSet& set =
      *TRY(all.table().Reach(task.identity(), id, command == SETALL ? S_IWOTH : S_IROTH));
  std::vector<uint16_t> values(set.members.size());
  if (command == GETALL) {
    std::ranges::transform(set.members, values.begin(), &SemaphoreSet::Member::value);
    return task.memory().WriteExact(address, std::as_bytes(std::span(values)));
  }
  TRY(task.memory().ReadExact(address, std::as_writable_bytes(std::span(values))));
  return all.Set(set, 0, std::vector<int>(values.begin(), values.end()), SemaphoreUser(task));
}

Result<int64_t> OneSemaphore(Task& task, int id, int member, int command, int value) {
  Semaphores& all = task.kernel().ipc().semaphores();
  SemaphoreSet& set =
      *TRY(all.table().Reach(task.identity(), id, command == SETVAL ? S_IWOTH : S_IROTH));
  if (member < 0 || member >= std::ssize(set.members)) return Errno{EINVAL};
  if (command == GETVAL) return int64_t{set.members[member].value};
  if (command == GETPID) return int64_t{set.members[member].last_user};
  if (command != SETVAL)
    return int64_t{set.waiters.Count(Semaphores::Reason(member, command == GETZCNT))};
  TRY(all.Set(set, member, {&value, 1}, SemaphoreUser(task)));
  return int64_t{0};
}

}  // namespace

Result<int64_t> SysSemget(Task& task, int key, int count, Bits flags) {
  return task.kernel().ipc().semaphores().Get(task.identity(), key, count,
                                              static_cast<int>(flags.value));
}

Outcome SysSemtimedop(Task& task, int id, GuestBuffer list, unsigned count,
                      GuestPtr<const timespec> timeout) {
  const std::shared_ptr<CallTimeout> earlier = std::move(task.call_timeout);
  Semaphores& all = task.kernel().ipc().semaphores();
  if (count > static_cast<unsigned>(all.limits.operations)) return Errno{E2BIG};
  if (count == 0 || id < 0) return Errno{EINVAL};
  std::vector<sembuf> operations(count);
  TRY(task.memory().ReadExact(list.address, std::as_writable_bytes(std::span(operations))));
  const absl::Duration limit =
      timeout.null() ? absl::InfiniteDuration() : TRY(CopyTimeout(task.memory(), timeout));

  SemaphoreSet& set = *TRY(all.table().Find(id));
  if (std::ranges::max(operations, {}, &sembuf::sem_num).sem_num >= set.members.size())
    return Errno{EFBIG};
  const bool alters =
      std::ranges::any_of(operations, [](const sembuf& one) { return one.sem_op != 0; });
  TRY(CheckIpcAccess(task.identity(), set.permissions, alters ? S_IWOTH : S_IROTH));

  const auto reason = std::make_shared<int>();
  auto attempt = [&all, &set, operations = std::move(operations), user = SemaphoreUser(task),
                  reason] { return all.Operate(set, operations, user, *reason); };
  if (const WaitList::Progress done = attempt()) {
    set.waiters.Retry();
    return platform::Return{TRY(*done)};
  }
  // No socket's inode number is as large.
  task.call_timeout = CallTimeout::Start(earlier.get(), ~uint64_t{0} - id, limit, Errno{EAGAIN});
  return set.waiters.Wait(task, std::move(attempt),
                          {.timeout = task.call_timeout, .reason = reason});
}

Outcome SysSemop(Task& task, int id, GuestBuffer list, unsigned count) {
  return SysSemtimedop(task, id, list, count, {});
}

Result<int64_t> SysSemctl(Task& task, int id, int member, int command, Bits argument) {
  if (id < 0) return Errno{EINVAL};
  switch (command) {
    case IPC_INFO:
    case SEM_INFO:
      return SemaphoreLimits(task, command, {argument.value});
    case IPC_STAT:
    case SEM_STAT:
    case SEM_STAT_ANY:
      return SemaphoreStatus(task, id, command, {argument.value});
    case IPC_SET:
    case IPC_RMID:
      TRY(ControlSemaphores(task, id, command, {argument.value}));
      return int64_t{0};
    case GETALL:
    case SETALL:
      TRY(AllSemaphores(task, id, command, argument.value));
      return int64_t{0};
    case GETVAL:
    case GETPID:
    case GETNCNT:
    case GETZCNT:
    case SETVAL:
      return OneSemaphore(task, id, member, command, static_cast<int>(argument.value));
    default:
      return Errno{EINVAL};
  }
}

}  // namespace picket::sentry
