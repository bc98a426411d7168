// Debian's Abseil is not built for ThreadSanitizer, which so takes no absl::Mutex for a lock. The
// linker puts these in place of its methods, to say what each of them orders.

#include "absl/synchronization/mutex.h"

namespace picket::test {

using absl::Condition;
using absl::Duration;
using absl::Mutex;

void Acquired(void* lock) asm("__tsan_acquire");
void Releasing(void* lock) asm("__tsan_release");

// Declares RealNAME, which is the method, and NAME, which is called for it.
#define PICKET_WRAP(Returned, name, mangled, ...)                                \
  Returned Real##name(__VA_ARGS__) asm("__real__ZN4absl7debian35Mutex" mangled); \
  Returned name(__VA_ARGS__) asm("__wrap__ZN4absl7debian35Mutex" mangled);       \
  Returned name(__VA_ARGS__)

PICKET_WRAP(void, Lock, "4LockEv", Mutex* mutex) {
  RealLock(mutex);
  Acquired(mutex);
}

PICKET_WRAP(void, Unlock, "6UnlockEv", Mutex* mutex) {
  Releasing(mutex);
  RealUnlock(mutex);
}

PICKET_WRAP(void, LockWhen, "8LockWhenERKNS0_9ConditionE", Mutex* mutex, const Condition& ready) {
  RealLockWhen(mutex, ready);
  Acquired(mutex);
}

PICKET_WRAP(bool, LockWhenWithin, "19LockWhenWithTimeoutERKNS0_9ConditionENS0_8DurationE",
            Mutex* mutex, const Condition& ready, Duration patience) {
  const bool met = RealLockWhenWithin(mutex, ready, patience);
  Acquired(mutex);
  return met;
}

PICKET_WRAP(void, Await, "5AwaitERKNS0_9ConditionE", Mutex* mutex, const Condition& ready) {
  Releasing(mutex);
  RealAwait(mutex, ready);
  Acquired(mutex);
}

PICKET_WRAP(bool, AwaitWithin, "16AwaitWithTimeoutERKNS0_9ConditionENS0_8DurationE", Mutex* mutex,
            const Condition& ready, Duration patience) {
  Releasing(mutex);
  const bool met = RealAwaitWithin(mutex, ready, patience);
  Acquired(mutex);
  return met;
}

// A condition is evaluated with the lock held, but from within those methods.
const char* Suppressions() asm("__tsan_default_suppressions");
const char* Suppressions() { return "race:Condition::CastAndCall\n"; }

}  // namespace picket::test
