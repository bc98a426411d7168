// Calls and results as strace shows them.
//
// A signature has a letter for each argument: f descriptor, i int, l long, x hexadecimal,
// p pointer, m mode, s string, v string vector, b bytes (the next argument is their count),
// O open flags, A AT_* flags.
#pragma once

#include <cstdint>
#include <string>

#include "platform/call.h"
#include "platform/guest_memory.h"

namespace picket::sentry {

struct SyscallRow;

// `row` is null for an unknown call. The text is printable ASCII.
std::string FormatCall(const platform::GuestMemory& memory, const SyscallRow* row,
                       const platform::Call& call);
std::string FormatResult(const SyscallRow* row, int64_t result);

}  // namespace picket::sentry
