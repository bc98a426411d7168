#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "bench/report.h"

namespace picket::bench {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

// Rounds of these times, in each of which two cores were busy.
Cell Took(std::initializer_list<double> times) {
  Cell cell;
  for (const double seconds : times) cell.rounds.push_back({seconds, 2 * seconds, 3e6});
  return cell;
}

Results OneFailure() {
  return {.peers = {"native", "good", "bad"},
          .rows = {{"one", Kind::kProgram, {Took({1}), Took({2}), Took({2})}},
                   {"other", Kind::kProgram, {Took({1}), Took({8}), {.error = "said \xff"}}}},
          .absent = {{"runc", "not here"}},
          .machine = "Fast & <small>"};
}

TEST(BenchReportTest, ComparesEachRoundWithItsOwnNativeTime) {
  const std::string tables = FormatTables(
      {{"native", "peer"},
       {{"drifting", Kind::kProgram, {Took({0.001, 0.002, 0.004}), Took({0.002, 0.004, 0.008})}},
        {"noisy", Kind::kProgram, {Took({0.01, 0.01, 0.01}), Took({0.08, 0.12, 0.04})}},
        {"stat", Kind::kCall, {Took({1e-6, 1e-6}), Took({1e-5, 3e-5})}}}});
  EXPECT_THAT(tables, HasSubstr("| job              |       native |       peer |\n"
                                "| ---------------- | -----------: | ---------: |\n"
                                "| drifting         | 2.00 ms ±75% |  2.00× ±0% |\n"
                                "| noisy            | 10.00 ms ±0% | 8.00× ±50% |\n"
                                "| mean of programs |              |      4.00× |\n"));
  EXPECT_THAT(tables, ContainsRegex("CPU time .*\n.*\n. drifting +. 4.00 ms"));
  EXPECT_THAT(tables, HasSubstr("| stat | 1.00 µs ±0% | 20.0× ±50% |\n"));
}

TEST(BenchReportTest, APeerThatFailedAJobHasNoMean) {
  const std::string tables = FormatTables(OneFailure());
  EXPECT_THAT(tables, ContainsRegex("other .* failed \\|\n"));
  EXPECT_THAT(tables, ContainsRegex("mean of programs .* 4.00× \\| +- \\|\n"));
  EXPECT_THAT(tables, HasSubstr("Absent: runc: not here\n"));
}

TEST(BenchReportTest, GivesIdleAndPerItemCostsInTheirOwnUnits) {
  const std::string tables =
      FormatTables({{"native", "peer"},
                    {{"idle", Kind::kIdle, {{{{0.5, 0, 1e5}}}, {{{0.5, 0.01, 7e6}}}}},
                     {"grep", Kind::kProgram, {Took({0.002}), Took({0.005})}, 1000}}});
  EXPECT_THAT(tables, AllOf(HasSubstr("| idle memory | 0.1 MB ±0% | 7.0 MB ±0% |\n"),
                            HasSubstr("| idle CPU    |      0.00% |      2.00% |\n"),
                            HasSubstr("| grep          | 2.00 µs | 5.00 µs |\n"),
                            HasSubstr("| grep            | 3.0 MB | 3.0 MB |\n")));
}

TEST(BenchReportTest, JsonHasTheFiguresTheFailuresAndWhatWasAbsent) {
  std::string json = FormatJson(OneFailure());
  std::erase_if(json, [](char letter) { return letter == ' ' || letter == '\n'; });
  EXPECT_THAT(json, AllOf(HasSubstr(R"("mean_ratio":{"bad":null,"good":4.0,"native":1.0})"),
                          HasSubstr(R"("ratio":{"least":8.0,"median":8.0,"most":8.0,)"),
                          HasSubstr(R"("rounds":[16.0])"), HasSubstr(R"("bad":{"error":"said)"),
                          HasSubstr(R"("absent":{"runc":"nothere"})")));
}

TEST(BenchReportTest, TheChartLabelsEachBarAndEscapesItsText) {
  EXPECT_THAT(FormatChart(OneFailure()),
              AllOf(HasSubstr(">8.0×<"), HasSubstr(">4.0×<"), HasSubstr(">failed<"),
                    HasSubstr(">Fast &amp; &lt;small><"), Not(HasSubstr("nan"))));
}

}  // namespace
}  // namespace picket::bench
