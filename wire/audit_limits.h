// How much of a text an audit event carries.
#pragma once

#include <cstddef>
#include <string_view>

namespace picket::wire {

inline constexpr size_t kMaxAuditText = 2048;
inline constexpr size_t kMaxAuditPath = 4096;
// Of all arguments together, each counted with kArgumentOverhead.
inline constexpr size_t kMaxAuditArguments = size_t{32} * 1024;
inline constexpr size_t kArgumentOverhead = 4;

// Ends a text that was cut, so that the monitor can mask a secret that the cut went through.
inline constexpr std::string_view kCutMark = "...";

}  // namespace picket::wire
