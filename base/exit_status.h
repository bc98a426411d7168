// The exit statuses that are Picket's own.
#pragma once

namespace picket {

inline constexpr int kExitTimeout = 124;
inline constexpr int kExitFailed = 125;  // Picket failed, or was used wrongly.
inline constexpr int kExitNotExecutable = 126;
inline constexpr int kExitNotFound = 127;
inline constexpr int kExitSignalBase = 128;

}  // namespace picket
