#include "sentry/ipc/semaphores.h"

#include <algorithm>

namespace picket::sentry {

Result<int64_t> Semaphores::Get(const Identity& caller, key_t key, int count, int flags) {
  if (count < 0 || count > limits.in_set) return Errno{EINVAL};
  const auto fits = [count](const SemaphoreSet& set) -> Result<> {
    if (count > std::ssize(set.members)) return Errno{EINVAL};
    return Ok{};
  };
  const auto make = [this, count]() -> Result<std::unique_ptr<SemaphoreSet>> {
    if (count == 0) return Errno{EINVAL};
    if (member_count_ + count > static_cast<size_t>(std::min(limits.in_all, kMaxMembers)))
      return Errno{ENOSPC};
    member_count_ += count;
    auto set = std::make_unique<SemaphoreSet>();
    set->members.resize(count);
    return set;
  };
  return table_.Get(caller, key, flags, limits.sets, fits, make);
}

void Semaphores::Remove(SemaphoreSet& set) {
  member_count_ -= set.members.size();
  undo_count_ -= set.undo.size();
  table_.Remove(set);
}

WaitList::Progress Semaphores::Operate(SemaphoreSet& set, std::span<const sembuf> operations,
                                       User user, int& reason) {
  struct Draft {
    int value;
    int undo;
  };
  std::map<int, Draft> drafts;
  for (const auto [member, change, flags] : operations) {
    const auto undo = set.undo.find({user.process, member});
    Draft& draft = drafts
                       .try_emplace(member, Draft{set.members[member].value,
                                                  undo == set.undo.end() ? 0 : undo->second})
                       .first->second;
    if (change == 0 ? draft.value != 0 : draft.value + change < 0) {
      if ((flags & IPC_NOWAIT) != 0) return Errno{EAGAIN};
      reason = Reason(member, change == 0);
      return std::nullopt;
    }
    draft.value += change;
    if ((flags & SEM_UNDO) != 0) draft.undo -= change;
    if (draft.value > kMaxValue || draft.undo > kMaxValue || draft.undo < -kMaxValue - 1)
      return Errno{ERANGE};
    if (draft.undo != 0 && undo == set.undo.end() && undo_count_ >= kMaxUndos) return Errno{ENOMEM};
  }
  for (const auto& [member, draft] : drafts) {
    set.members[member] = {draft.value, user.number};
    undo_count_ -= set.undo.erase({user.process, member});
    if (draft.undo == 0) continue;
    set.undo[{user.process, member}] = draft.undo;
    ++undo_count_;
    undoers_[user.process] = user.number;
  }
  set.operated = time(nullptr);
  return int64_t{0};
}

Result<> Semaphores::Set(SemaphoreSet& set, int first, std::span<const int> values, User user) {
  if (std::ranges::any_of(values, [](int value) { return value < 0 || value > kMaxValue; })) {
    return Errno{ERANGE};
  }
  int end = first;
  for (const int value : values) set.members[end++] = {value, user.number};
  undo_count_ -= std::erase_if(set.undo, [&](const auto& undo) {
    return undo.first.second >= first && undo.first.second < end;
  });
  set.changed = time(nullptr);
  set.waiters.Retry();
  return Ok{};
}

void Semaphores::OnExit(Tid process) {
  const auto undoer = undoers_.extract(process);
  if (!undoer) return;
  for (const auto& [slot, set] : table_.slots()) {
    auto undo = set->undo.lower_bound({process, 0});
    for (; undo != set->undo.end() && undo->first.first == process; --undo_count_) {
      SemaphoreSet::Member& member = set->members[undo->first.second];
      member = {std::clamp(member.value + undo->second, 0, kMaxValue), undoer.mapped()};
      undo = set->undo.erase(undo);
    }
    set->waiters.Retry();
  }
}

}  // namespace picket::sentry
