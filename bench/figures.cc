#include "bench/figures.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace picket::bench {
namespace {

std::optional<Figure> Summarize(std::vector<double> values) {
  if (values.empty()) return std::nullopt;
  std::ranges::sort(values);
  const double median = (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
  return Figure{median, values.front(), values.back()};
}

std::optional<Figure> Quotient(const Cell& above, Field dividend, const Cell& below,
                               Field divisor) {
  std::vector<double> values;
  for (size_t round = 0; round < std::min(above.rounds.size(), below.rounds.size()); ++round) {
    if (below.rounds[round].*divisor <= 0) return std::nullopt;
    values.push_back(above.rounds[round].*dividend / below.rounds[round].*divisor);
  }
  return Summarize(std::move(values));
}

}  // namespace

std::optional<Figure> Absolute(const Cell& cell, Field field) {
  std::vector<double> values(cell.rounds.size());
  std::ranges::transform(cell.rounds, values.begin(), field);
  return Summarize(std::move(values));
}

std::optional<Figure> Ratio(const Row& row, size_t peer, Field field) {
  return Quotient(row.by_peer[peer], field, row.by_peer[0], field);
}

std::optional<Figure> Load(const Cell& cell) {
  return Quotient(cell, &Sample::cpu_seconds, cell, &Sample::seconds);
}

std::optional<double> MeanRatio(const Results& results, size_t peer, Field field) {
  double logarithms = 0;
  int programs = 0;
  for (const Row& row : results.rows) {
    if (row.kind != Kind::kProgram) continue;
    const std::optional<Figure> ratio = Ratio(row, peer, field);
    if (!ratio) return std::nullopt;
    logarithms += std::log(ratio->median);
    ++programs;
  }
  if (programs < 2) return std::nullopt;
  return std::exp(logarithms / programs);
}

}  // namespace picket::bench
