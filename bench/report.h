// The three forms of the results. Pure.
#pragma once

#include <string>

#include "bench/sample.h"

namespace picket::bench {

// Markdown tables, with a column for each peer. After "±" comes a figure's spread.
std::string FormatTables(const Results& results);

// All the figures, and the samples that they come from.
std::string FormatJson(const Results& results);

// SVG: the ratios of the programs, or if there are none of the other timed jobs, under the six
// peers that follow the first.
std::string FormatChart(const Results& results);

}  // namespace picket::bench
