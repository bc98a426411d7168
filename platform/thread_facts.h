// What the host's procfs says of a guest thread. The working directory must be the sentry's procfs.
// A thread that has gone has no facts: each answer is then 0, or false.
#pragma once

#include <sys/types.h>

#include "platform/call.h"

namespace picket::platform {

// The thread's number, and its process group's, in the guest's own PID namespace.
pid_t GuestNumberOf(Tid tid);
pid_t GuestGroupOf(Tid tid);
// The process that its own is a child of.
Tid ParentOf(Tid tid);
// True also if it has gone.
bool IsZombie(Tid tid);
// Whether its process neither handles nor ignores the signal.
bool HasDefaultAction(Tid tid, int signal);
// Whom its descriptor names. EBADF if that is no pidfd, and ESRCH if the task has been reaped.
Result<Tid> SubjectOfPidfd(Tid tid, GuestFd fd);

}  // namespace picket::platform
