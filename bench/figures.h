// From samples to medians, ratios and spreads. Pure.
#pragma once

#include <cstddef>
#include <optional>

#include "bench/sample.h"

namespace picket::bench {

// One value in each round.
struct Figure {
  double median = 0;
  double least = 0;
  double most = 0;

  // Half the range, relative to the median.
  double Spread() const { return median > 0 ? (most - least) / 2 / median : 0; }
};

using Field = double Sample::*;

// Each of these is nothing if a sample that it needs is missing.

std::optional<Figure> Absolute(const Cell& cell, Field field);

// The peer's ratios to the first peer in the same round.
std::optional<Figure> Ratio(const Row& row, size_t peer, Field field);

// Seconds of CPU in each second.
std::optional<Figure> Load(const Cell& cell);

// The geometric mean of the programs' median ratios, if there are several programs. One without
// the jobs that failed would flatter the peer.
std::optional<double> MeanRatio(const Results& results, size_t peer, Field field);

}  // namespace picket::bench
