// The System V objects of one kind, by id and by key.
#pragma once

#include <climits>
#include <ctime>
#include <map>
#include <memory>

#include "sentry/ipc/permissions.h"

namespace picket::sentry {

// An id is a slot, plus a multiple of this that grows as the slot is reused.
inline constexpr int kIpcSlots = 32768;

struct IpcObject {
  int id = 0;
  ipc_perm permissions{};
  time_t changed = 0;
};

// Pointers last as long as the kernel's lock is held. To be missing is EINVAL.
template <typename Object>
class IdTable {
 public:
  // What semget and msgget share. `fits` judges an object that has the key already; `make` returns
  // a new one. Past `limit` of them: ENOSPC.
  template <typename Fits, typename Make>
  Result<int64_t> Get(const Identity& caller, key_t key, int flags, size_t limit, Fits fits,
                      Make make) {
    if (const auto known = by_key_.find(key); known != by_key_.end()) {
      if ((flags & IPC_CREAT) != 0 && (flags & IPC_EXCL) != 0) return Errno{EEXIST};
      TRY(fits(*known->second));
      TRY(CheckIpcAccess(caller, known->second->permissions, flags & kIpcModeBits));
      return int64_t{known->second->id};
    }
    if (key != IPC_PRIVATE && (flags & IPC_CREAT) == 0) return Errno{ENOENT};
    if (slots_.size() >= std::min<size_t>(limit, kIpcSlots)) return Errno{ENOSPC};
    std::unique_ptr<Object> made = TRY(make());
    do {
      made->id = static_cast<int>(next_id_++ & INT_MAX);
    } while (slots_.contains(made->id % kIpcSlots));
    made->permissions = NewPermissions(caller, key, flags);
    made->permissions.__seq = made->id / kIpcSlots;
    made->changed = time(nullptr);
    if (key != IPC_PRIVATE) by_key_[key] = made.get();
    const int id = made->id;
    slots_[id % kIpcSlots] = std::move(made);
    return int64_t{id};
  }

  Result<Object*> FindInSlot(int slot) const {
    const auto found = slots_.find(slot % kIpcSlots);
    if (found == slots_.end()) return Errno{EINVAL};
    return found->second.get();
  }

  Result<Object*> Find(int id) const {
    Object* object = TRY(FindInSlot(id));
    if (object->id != id) return Errno{EINVAL};
    return object;
  }

  // The same, for a caller who needs these bits of its mode.
  Result<Object*> Reach(const Identity& caller, int id, unsigned wanted) const {
    Object* object = TRY(Find(id));
    TRY(CheckIpcAccess(caller, object->permissions, wanted));
    return object;
  }

  void Remove(const Object& object) {
    by_key_.erase(object.permissions.__key);
    slots_.erase(object.id % kIpcSlots);
  }

  const std::map<int, std::unique_ptr<Object>>& slots() const { return slots_; }
  int64_t last_slot() const { return slots_.empty() ? 0 : slots_.rbegin()->first; }

 private:
  std::map<int, std::unique_ptr<Object>> slots_;
  std::map<key_t, Object*> by_key_;
  uint32_t next_id_ = 0;
};

}  // namespace picket::sentry
