#include <algorithm>
#include <functional>

#include "absl/strings/str_format.h"
#include "base/strings.h"
#include "bench/figures.h"
#include "bench/report.h"

namespace picket::bench {
namespace {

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

std::string Duration(double seconds) {
  if (seconds < 1e-4) return absl::StrFormat("%.2f µs", seconds * 1e6);
  if (seconds < 1e-3) return absl::StrFormat("%.0f µs", seconds * 1e6);
  if (seconds < 1e-1) return absl::StrFormat("%.2f ms", seconds * 1e3);
  if (seconds < 10) return absl::StrFormat("%.0f ms", seconds * 1e3);
  return absl::StrFormat("%.1f s", seconds);
}

std::string Times(double ratio) {
  return absl::StrFormat("%.*f×", ratio < 10 ? 2 : ratio < 100 ? 1 : 0, ratio);
}

std::string Megabytes(double bytes) { return absl::StrFormat("%.1f MB", bytes / 1e6); }

std::string Percent(double part) { return absl::StrFormat("%.2f%%", part * 100); }

std::string Show(const std::optional<Figure>& figure, std::string (*unit)(double)) {
  if (!figure) return "-";
  return absl::StrFormat("%s ±%.0f%%", unit(figure->median), 100 * figure->Spread());
}

class Table {
 public:
  Table(const Results& results, const char* heading) : results_(results), lines_{{heading}} {
    lines_[0].insert(lines_[0].end(), results.peers.begin(), results.peers.end());
  }

  // `show` is asked only about cells that have rounds.
  void Add(const std::string& name, const Row& row,
           const std::function<std::string(size_t peer, const Cell&)>& show) {
    Words& line = lines_.emplace_back(1, name);
    for (size_t peer = 0; peer < row.by_peer.size(); ++peer) {
      const Cell& cell = row.by_peer[peer];
      line.push_back(!cell.error.empty() ? "failed" : cell.rounds.empty() ? "-" : show(peer, cell));
    }
  }

  void AddRatios(const Row& row, Field field) {
    Add(row.job, row, [&](size_t peer, const Cell& cell) {
      return peer == 0 ? Show(Absolute(cell, field), Duration)
                       : Show(Ratio(row, peer, field), Times);
    });
  }

  void AddMean(Field field) {
    if (std::ranges::count(results_.rows, Kind::kProgram, &Row::kind) < 2) return;
    Words& line = lines_.emplace_back(Words{"mean of programs", ""});
    for (size_t peer = 1; peer < results_.peers.size(); ++peer) {
      const std::optional<double> mean = MeanRatio(results_, peer, field);
      line.push_back(mean ? Times(*mean) : "-");
    }
  }

  std::string Text() const { return lines_.size() > 1 ? Cat("\n", Markdown(lines_)) : ""; }

 private:
  const Results& results_;
  std::vector<Words> lines_;
};

std::string Jobs(const Results& results, const char* heading, Field field) {
  Table table(results, heading);
  for (const Row& row : results.rows) {
    if (row.kind == Kind::kProgram) table.AddRatios(row, field);
  }
  table.AddMean(field);
  for (const Row& row : results.rows) {
    if (row.kind == Kind::kStartUp) table.AddRatios(row, field);
  }
  return table.Text();
}

std::string Calls(const Results& results) {
  Table table(results, "call");
  for (const Row& row : results.rows) {
    if (row.kind == Kind::kCall) table.AddRatios(row, &Sample::seconds);
  }
  return table.Text();
}

std::string Overheads(const Results& results) {
  Table table(results, "sandbox");
  for (const Row& row : results.rows) {
    if (row.kind == Kind::kStartUp) {
      table.Add(row.job, row, [](size_t, const Cell& cell) {
        return Show(Absolute(cell, &Sample::seconds), Duration);
      });
    } else if (row.kind == Kind::kIdle) {
      table.Add("idle memory", row, [](size_t, const Cell& cell) {
        return Show(Absolute(cell, &Sample::bytes), Megabytes);
      });
      table.Add("idle CPU", row,
                [](size_t, const Cell& cell) { return Percent(Load(cell)->median); });
    }
  }
  return table.Text();
}

std::string Scaling(const Results& results) {
  Table time(results, "time per item");
  Table memory(results, "largest process");
  for (const Row& row : results.rows) {
    if (row.items == 0) continue;
    time.Add(row.job, row, [&](size_t, const Cell& cell) {
      return Duration(Absolute(cell, &Sample::seconds)->median / static_cast<double>(row.items));
    });
    memory.Add(row.job, row, [](size_t, const Cell& cell) {
      return Megabytes(Absolute(cell, &Sample::bytes)->median);
    });
  }
  return time.Text() + memory.Text();
}

}  // namespace

std::string FormatTables(const Results& results) {
  std::string text = Cat(results.machine, ". Mode: ", results.mode, ".\n");
  for (const Absence& absence : results.absent) {
    text += Cat("Absent: ", absence.name, ": ", absence.reason, "\n");
  }
  return Cat(text, Jobs(results, "job", &Sample::seconds),
             Jobs(results, "CPU time", &Sample::cpu_seconds), Calls(results), Overheads(results),
             Scaling(results));
}

}  // namespace picket::bench
