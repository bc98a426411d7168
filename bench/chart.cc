// A panel for each peer and a line for each job, all on one linear scale.

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/strings.h"
#include "bench/figures.h"
#include "bench/peers.h"
#include "bench/report.h"

namespace picket::bench {
namespace {

constexpr size_t kMaxPanels = 6;

// In pixels.
constexpr double kWidth = 900;
constexpr double kMargin = 16;
constexpr double kLeft = 140;  // Of the first panel.
constexpr double kTop = 84;    // Of the first line.
constexpr double kLineHeight = 26;
constexpr double kLabelWidth = 50;

constexpr const char* kQuiet = R"(fill="#59636e")";
constexpr const char* kBold = R"(font-weight="bold")";

struct Bars {
  std::optional<Figure> time;
  std::optional<Figure> cpu;
  bool failed = false;
};

struct Line {
  std::string name;
  std::vector<Bars> panels;
  const char* style = "";
};

std::optional<Figure> Exactly(std::optional<double> value) {
  if (!value) return std::nullopt;
  return Figure{*value, *value, *value};
}

std::vector<Line> Lines(const Results& results, size_t panels) {
  const auto programs = std::ranges::count(results.rows, Kind::kProgram, &Row::kind);
  std::vector<Line> lines;
  for (const Row& row : results.rows) {
    if (programs > 0 ? row.kind != Kind::kProgram : row.kind == Kind::kIdle) continue;
    Line& line = lines.emplace_back(Line{row.job});
    for (size_t peer = 1; peer <= panels; ++peer) {
      line.panels.push_back({Ratio(row, peer, &Sample::seconds),
                             Ratio(row, peer, &Sample::cpu_seconds),
                             !row.by_peer[peer].error.empty()});
    }
  }
  if (programs < 2) return lines;
  Line& mean = lines.emplace_back(Line{.name = "geometric mean", .style = kBold});
  for (size_t peer = 1; peer <= panels; ++peer) {
    mean.panels.push_back({Exactly(MeanRatio(results, peer, &Sample::seconds)),
                           Exactly(MeanRatio(results, peer, &Sample::cpu_seconds))});
  }
  return lines;
}

// One slow round or one long CPU bar should not flatten the rest, so those are cut off.
double LargestMedian(const std::vector<Line>& lines) {
  double largest = 1;
  for (const Line& line : lines) {
    for (const Bars& bars : line.panels) {
      if (bars.time) largest = std::max(largest, bars.time->median);
    }
  }
  return largest;
}

std::string Text(double x, double y, const std::string& text, const char* style) {
  return absl::StrFormat("<text x=\"%.1f\" y=\"%.1f\" %s>%s</text>\n", x, y, style,
                         absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}}));
}

std::string Box(double x, double y, double width, double height, const char* colour) {
  return absl::StrFormat(
      "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" fill=\"%s\"/>\n", x, y, width,
      height, colour);
}

struct Panel {
  double left;
  double width;
  double scale;  // The length of 1×.
  bool ours;

  std::string Draw(const Bars& bars, double y, const char* style) const {
    if (!bars.time) return Text(left + 4, y + 15, bars.failed ? "failed" : "-", kQuiet);
    const Figure& time = *bars.time;
    std::string drawn = Box(left, y + 4, time.median * scale, 12, ours ? "#2f81f7" : "#8c959f");
    if (bars.cpu) {
      const double length = std::min(bars.cpu->median * scale, width - 4);
      drawn += Box(left, y + 18, length, 3, ours ? "#9ecbff" : "#c8d1da");
    }
    const double end = std::min(time.most * scale, width - kLabelWidth);
    drawn += Box(left + time.least * scale, y + 9.5, end - time.least * scale, 1, "#1f2328");
    const std::string label = absl::StrFormat("%.*f×", time.median < 10 ? 1 : 0, time.median);
    return drawn + Text(left + end + 4, y + 14.5, label, style);
  }
};

}  // namespace

std::string FormatChart(const Results& results) {
  const size_t panels = std::min(results.peers.size() - 1, kMaxPanels);
  const std::vector<Line> lines = Lines(results, panels);
  const double bottom = kTop + kLineHeight * static_cast<double>(lines.size());
  const double height = bottom + 34;
  const std::string title = Cat("Time as a multiple of ", results.peers[0], ": shorter is faster");

  std::string svg = absl::StrFormat(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%1$.0f\" height=\"%2$.0f\" "
      "viewBox=\"0 0 %1$.0f %2$.0f\" font-family=\"Helvetica, Arial, sans-serif\" font-size=\"12\" "
      "fill=\"#1f2328\">\n",
      kWidth, height);
  svg += Box(0, 0, kWidth, height, "#ffffff");  // For pages with a dark theme.
  svg += Text(kMargin, 26, title, R"(font-size="16" font-weight="bold")");
  svg += Text(kMargin, 45,
              "Thick bar: median wall time. Black line: its range. Thin bar: CPU time.", kQuiet);
  svg += Text(kMargin, bottom + 22, results.machine, kQuiet);
  for (size_t i = 0; i < lines.size(); ++i) {
    const double y = kTop + kLineHeight * static_cast<double>(i);
    if (i % 2 == 0) svg += Box(kMargin - 6, y, kWidth - 2 * kMargin + 12, kLineHeight, "#f6f8fa");
    svg += Text(kMargin, y + 16, lines[i].name, lines[i].style);
  }
  for (size_t column = 0; column < panels; ++column) {
    const std::string& peer = results.peers[column + 1];
    const double width = (kWidth - kLeft - kMargin) / static_cast<double>(panels);
    const Panel panel = {kLeft + width * static_cast<double>(column), width,
                         (width - kLabelWidth) / LargestMedian(lines), IsPicket(peer)};
    if (panel.ours) svg += Text(panel.left, kTop - 22, "Picket", kBold);
    svg += Text(panel.left, kTop - 8, peer, kBold);
    for (size_t i = 0; i < lines.size(); ++i) {
      const double y = kTop + kLineHeight * static_cast<double>(i);
      svg += panel.Draw(lines[i].panels[column], y, lines[i].style);
    }
  }
  return svg + "</svg>\n";
}

}  // namespace picket::bench
