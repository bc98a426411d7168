// From times to a table of ratios. Pure.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "bench/jobs.h"

namespace picket::bench {

// Seconds in each round. Empty if the job failed.
using Samples = std::vector<double>;

struct Row {
  std::string_view job;
  Kind kind;
  std::vector<Samples> by_peer;  // Native first. All that are not empty have the same length.
};

// A Markdown table: native's median time, and for each other peer the median of its ratios to
// native in the same round. After "±" comes half the range, relative to that median.
std::string FormatReport(const Words& peers, const std::vector<Row>& rows);

}  // namespace picket::bench
