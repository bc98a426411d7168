// Random file operations on a layer and on a real directory: see tests/fuzz/twin_trees.h.

#include <gtest/gtest.h>

#include <filesystem>
#include <random>

#include "tests/fuzz/twin_trees.h"

namespace picket::fuzz {
namespace {

class LayerPropertyTest : public testing::Test {
 protected:
  LayerPropertyTest() { std::filesystem::current_path("/proc"); }
  ~LayerPropertyTest() override { std::filesystem::current_path(started_in_); }

 private:
  const std::filesystem::path started_in_ = std::filesystem::current_path();
};

TEST_F(LayerPropertyTest, RandomOperationsDiffAndApplyAreAsOnLinux) {
  constexpr int kSeeds = 60;
  PlayedSteps all;
  for (int seed = 0; seed < kSeeds; ++seed) {
    std::mt19937 random(seed);
    std::string steps(50 * kFileStepSize, '\0');
    for (char& byte : steps) byte = static_cast<char>(random());
    PlayedSteps played;
    ASSERT_NO_THROW(played = PlayFileSteps(steps)) << "seed " << seed;
    all.changes += played.changes;
    all.lane_answers += played.lane_answers;
    all.applied += played.applied;
  }
  // Two trees in which every step fails would agree too.
  EXPECT_GT(all.changes, 10 * kSeeds);
  EXPECT_GT(all.lane_answers, 100 * kSeeds);
  EXPECT_GT(all.applied, 10 * kSeeds);
}

}  // namespace
}  // namespace picket::fuzz
