#include "bench/report.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "base/strings.h"

namespace picket::bench {
namespace {

double Median(Samples samples) {
  std::ranges::sort(samples);
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

std::string Spread(const Samples& samples) {
  const auto [least, most] = std::ranges::minmax(samples);
  return absl::StrFormat(" ±%.0f%%", 50 * (most - least) / Median(samples));
}

// Empty if either side failed.
Samples Ratios(const Row& row, size_t peer) {
  const Samples& native = row.by_peer[0];
  Samples ratios = native.empty() ? Samples() : row.by_peer[peer];
  for (size_t round = 0; round < ratios.size(); ++round) ratios[round] /= native[round];
  return ratios;
}

std::string Cell(const Row& row, size_t peer) {
  const Samples& samples = row.by_peer[peer];
  if (samples.empty()) return "failed";
  if (peer == 0) {
    const bool call = row.kind == Kind::kCall;
    return absl::StrFormat("%.2f %s%s", Median(samples) * (call ? 1e6 : 1e3), call ? "µs" : "ms",
                           Spread(samples));
  }
  const Samples ratios = Ratios(row, peer);
  return ratios.empty() ? "-" : absl::StrFormat("%.2f×%s", Median(ratios), Spread(ratios));
}

// A mean without the jobs that failed would flatter the peer.
std::string MeanCell(const std::vector<Row>& programs, size_t peer) {
  double logarithms = 0;
  for (const Row& row : programs) {
    const Samples ratios = Ratios(row, peer);
    if (ratios.empty()) return "-";
    logarithms += std::log(Median(ratios));
  }
  return absl::StrFormat("%.2f×", std::exp(logarithms / static_cast<double>(programs.size())));
}

// In characters: UTF-8's continuation bytes take no room.
size_t Width(const std::string& text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

// The first line is the heading. The first column is set left and the others right.
std::string Markdown(std::vector<Words> lines) {
  std::vector<size_t> widths(lines[0].size());
  for (const Words& line : lines) {
    for (size_t i = 0; i < line.size(); ++i) widths[i] = std::max(widths[i], Width(line[i]));
  }
  Words rule;
  for (const size_t width : widths) {
    rule.push_back(std::string(width - 1, '-') + (rule.empty() ? "-" : ":"));
  }
  lines.insert(lines.begin() + 1, rule);

  std::string text;
  for (const Words& line : lines) {
    for (size_t i = 0; i < line.size(); ++i) {
      const std::string padding(widths[i] - Width(line[i]), ' ');
      text += i == 0 ? Cat("| ", line[i], padding, " |") : Cat(" ", padding, line[i], " |");
    }
    text += '\n';
  }
  return text;
}

}  // namespace

std::string FormatReport(const Words& peers, const std::vector<Row>& rows) {
  std::vector<Words> lines = {{"job"}};
  lines[0].insert(lines[0].end(), peers.begin(), peers.end());

  std::vector<Row> programs;
  for (const Row& row : rows) {
    Words& line = lines.emplace_back(1, std::string(row.job));
    for (size_t peer = 0; peer < peers.size(); ++peer) line.push_back(Cell(row, peer));
    if (row.kind == Kind::kProgram) programs.push_back(row);
  }
  if (programs.size() > 1) {
    Words& line = lines.emplace_back(Words{"mean of programs", ""});
    for (size_t peer = 1; peer < peers.size(); ++peer) line.push_back(MeanCell(programs, peer));
  }
  return Markdown(std::move(lines));
}

}  // namespace picket::bench
