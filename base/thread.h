#pragma once

#include <pthread.h>

#include "absl/functional/any_invocable.h"
#include "base/result.h"

namespace picket {

// Starts a thread with a small stack, which the caller may join. Unlike std::thread, running out of
// threads is an error and no exception.
Result<pthread_t> StartThread(absl::AnyInvocable<void()> body);

}  // namespace picket
