// The types in which handlers take their arguments. The trace prints each in its own way.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "base/result.h"
#include "platform/call.h"
#include "platform/guest_memory.h"

namespace picket::sentry {

using platform::GuestFd;
using platform::GuestPtr;
using platform::Outcome;
using platform::Tid;

inline constexpr GuestFd kWorkingDirectory{-100};  // AT_FDCWD

struct GuestString {
  uint64_t address = 0;
};

// A null-terminated array of strings.
struct GuestStrings {
  uint64_t address = 0;
};

using GuestBuffer = GuestPtr<std::byte>;

// Data, whose size is the next argument.
struct GuestBytes {
  uint64_t address = 0;
};

struct Mode {
  uint16_t value = 0;
};

struct OpenFlags {
  int value = 0;
};

// AT_* flags.
struct AtFlags {
  int value = 0;

  bool Has(int flag) const { return (value & flag) != 0; }
  Result<> AllowOnly(int allowed) const {
    if ((value & ~allowed) != 0) return Errno{EINVAL};
    return Ok{};
  }
};

// Anything else that reads best in hexadecimal.
struct Bits {
  uint64_t value = 0;
};

}  // namespace picket::sentry
