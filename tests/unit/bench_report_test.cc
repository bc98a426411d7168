#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "bench/report.h"

namespace picket::bench {
namespace {

using testing::ContainsRegex;

TEST(BenchReportTest, ComparesEachRoundWithItsOwnNativeTime) {
  EXPECT_EQ(
      FormatReport({"native", "peer"},
                   {{"drifting", Kind::kProgram, {{0.001, 0.002, 0.004}, {0.002, 0.004, 0.008}}},
                    {"noisy", Kind::kProgram, {{0.01, 0.01, 0.01}, {0.08, 0.12, 0.04}}},
                    {"call", Kind::kCall, {{1e-6, 1e-6}, {1e-5, 3e-5}}}}),
      "| job              |       native |        peer |\n"
      "| ---------------- | -----------: | ----------: |\n"
      "| drifting         | 2.00 ms ±75% |   2.00× ±0% |\n"
      "| noisy            | 10.00 ms ±0% |  8.00× ±50% |\n"
      "| call             |  1.00 µs ±0% | 20.00× ±50% |\n"
      "| mean of programs |              |       4.00× |\n");
}

TEST(BenchReportTest, APeerThatFailedAJobHasNoMean) {
  const std::string report = FormatReport(
      {"native", "good", "bad"},
      {{"one", Kind::kProgram, {{1}, {2}, {2}}}, {"other", Kind::kProgram, {{1}, {2}, {}}}});
  EXPECT_THAT(report, ContainsRegex("other .* failed \\|\n"));
  EXPECT_THAT(report, ContainsRegex("mean of programs .* 2.00× \\| +- \\|\n"));
}

}  // namespace
}  // namespace picket::bench
