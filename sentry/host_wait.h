// Waiting for the two things that the host offers no way to poll: the other end of a FIFO, and a
// lock. The task parks in the guest, where signals reach it, while a thread makes the blocking call
// for it. When the task is interrupted or killed, so is that call.
#pragma once

#include "absl/functional/any_invocable.h"
#include "sentry/arguments.h"

namespace picket::sentry {

class Task;

inline constexpr int kMaxHostWaits = 1024;

// `call` runs without the kernel's lock, and returns EINTR if a signal interrupts it. Past the
// limit, the outcome is `when_full`.
Outcome WaitOnHost(Task& task, Errno when_full, absl::AnyInvocable<Outcome()> call);

}  // namespace picket::sentry
