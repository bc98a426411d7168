// Tries each fuzz target on its seeds, and on the same few thousand mutations of them each time.

#include <gtest/gtest.h>

#include <random>

#include "tests/fuzz/target.h"

namespace picket::fuzz {
namespace {

std::vector<std::string> TargetNames() {
  std::vector<std::string> names;
  for (const auto& [name, target] : Target::All()) names.push_back(name);
  return names;
}

std::string Mutated(const Seeds& seeds, std::mt19937& random) {
  std::string bytes = seeds[random() % seeds.size()];
  for (size_t changes = 1 + random() % 4; changes > 0 && !bytes.empty(); --changes) {
    const size_t at = random() % bytes.size();
    const std::string& other = seeds[random() % seeds.size()];
    const size_t kind = random() % 8;
    if (kind == 0) bytes.erase(at, random() % 16);
    if (kind == 1) bytes.insert(at, other.substr(random() % (other.size() + 1)));
    if (kind > 1) bytes[at] = static_cast<char>(random());
  }
  return bytes;
}

using FuzzDeathTest = testing::TestWithParam<std::string>;

TEST_P(FuzzDeathTest, SurvivesMutatedSeeds) {
  const Target& target = *Target::All().at(GetParam());
  const auto run = [&target] {
    const Seeds seeds = target.seeds();
    for (const std::string& seed : seeds) target.run(seed);
    std::mt19937 random;
    for (int i = 0; i < 2000; ++i) target.run(Mutated(seeds, random));
    exit(0);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

INSTANTIATE_TEST_SUITE_P(, FuzzDeathTest, testing::ValuesIn(TargetNames()), [](const auto& test) {
  std::string name = test.param;
  std::ranges::replace(name, '-', '_');
  return name;
});

}  // namespace
}  // namespace picket::fuzz
