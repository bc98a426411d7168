// What the fast lane needs to know of machine code that is not its own.
#pragma once

#include <cstdint>
#include <vector>

#include "base/result.h"
#include "platform/loader/protocol.h"

namespace picket::platform {

// The offsets, in a C library or dynamic linker, of the sites that are worth patching: see
// loader/sites.h. A linker's mmap is one, since the lane meets the C library there.
Result<std::vector<uint32_t>> FindSites(int fd, const loader::Image& image, bool is_linker);

// Where clock_gettime is in the vDSO, which is the same in every process. ENOSYS if there is none.
Result<uint64_t> ClockOffsetInVdso();

}  // namespace picket::platform
