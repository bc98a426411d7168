// The kernel's lists of CPUs and memory nodes, such as "0-3,8".
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace picket {

// Leaves out what is malformed, or beyond any kernel's CPUs.
std::vector<size_t> ParseNumberList(std::string_view list);
// `numbers` are in rising order.
std::string FormatNumberList(const std::vector<size_t>& numbers);

}  // namespace picket
