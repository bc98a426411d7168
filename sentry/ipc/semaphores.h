// System V semaphores.
#pragma once

#include <sys/sem.h>

#include <map>
#include <set>
#include <span>
#include <vector>

#include "sentry/ipc/id_table.h"
#include "sentry/ipc/wait_list.h"

namespace picket::sentry {

struct SemaphoreSet : IpcObject {
  struct Member {
    int value = 0;
    pid_t last_user = 0;
  };

  std::vector<Member> members;
  time_t operated = 0;
  std::map<std::pair<Tid, int>, int> undo;  // What to add when a process ends, by it and by member.
  WaitList waiters;
};

class Semaphores {
 public:
  static constexpr int kMaxValue = 32767;
  // Whatever the limits say: of members and of undo records, in all sets together.
  static constexpr int kMaxMembers = 1 << 22;
  static constexpr size_t kMaxUndos = size_t{1} << 18;

  struct Limits {
    int in_set = 32000;
    int in_all = kMaxMembers;
    int operations = 500;
    int sets = 32000;
  } limits;

  struct User {
    Tid process{};
    pid_t number = 0;  // As the guest knows it.
  };

  // Why an operation waits, as WaitList::Count takes it.
  static int Reason(int member, bool for_zero) { return 2 * member + (for_zero ? 1 : 0); }

  const IdTable<SemaphoreSet>& table() const { return table_; }
  size_t member_count() const { return member_count_; }

  Result<int64_t> Get(const Identity& caller, key_t key, int count, int flags);
  void Remove(SemaphoreSet& set);
  // All of them or none. If they must wait, `reason` says why. Does not wake the waiters.
  WaitList::Progress Operate(SemaphoreSet& set, std::span<const sembuf> operations, User user,
                             int& reason);
  // Sets members from `first` on.
  Result<> Set(SemaphoreSet& set, int first, std::span<const int> values, User user);
  void OnExit(Tid process);

 private:
  IdTable<SemaphoreSet> table_;
  size_t member_count_ = 0;
  size_t undo_count_ = 0;
  std::map<Tid, pid_t> undoers_;
};

}  // namespace picket::sentry
