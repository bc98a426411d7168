// What commands print.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace picket::cli {

// To standard output.
absl::Status Print(std::string_view text);

using Row = std::vector<std::string>;

// Lines up the cells, made Printable. Columns from `first_numeric` on are aligned to the right.
std::string FormatTable(std::vector<Row> rows, size_t first_numeric = std::string::npos);

}  // namespace picket::cli
