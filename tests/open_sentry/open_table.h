#pragma once

#include <cstdint>

namespace picket::test {

// Under open_sentry, any call whose sixth argument is this goes straight to the host kernel.
inline constexpr uint32_t kLetThrough = 0x5e5a3e01;

}  // namespace picket::test
