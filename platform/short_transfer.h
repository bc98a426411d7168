// Hides a side effect of tracing.
//
// A blocking write that is woken half way returns what it has written so far. On Linux only a
// signal that the thread notices does that; a traced thread is also woken by those that it ignores,
// and by the tracer. A program that has no handlers need not loop, so the tracer finishes the
// write.
#pragma once

#include <optional>

#include "platform/abi.h"
#include "platform/call.h"

namespace picket::platform {

// If the thread is returning from a write, a send or a MSG_WAITALL receive that did only part of
// its work: a direct call that does the next part. Making it is right even where the first part was
// short for another reason, since it then fails at once and the count stands.
std::optional<Call> RestOfTransfer(const ThreadInfo& thread, const Registers& registers);

}  // namespace picket::platform
