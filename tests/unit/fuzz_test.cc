// Tries each fuzz target on its seeds, and on the same mutations of them each time.

#include <gtest/gtest.h>

#include <random>

#include "tests/fuzz/isolation.h"
#include "tests/fuzz/target.h"

namespace picket::fuzz {
namespace {

constexpr int kNoNamespaces = 77;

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
    if (!Isolate().ok()) _exit(kNoNamespaces);
    const Seeds seeds = target.MakeSeeds();
    for (const std::string& seed : seeds) target.Run(seed);
    std::mt19937 random;
    for (int i = 0; i < target.quick_runs(); ++i) target.Run(Mutated(seeds, random));
    exit(0);
  };
  bool isolated = true;
  const auto survived = [&isolated](int status) {
    isolated = !testing::ExitedWithCode(kNoNamespaces)(status);
    return status == 0 || !isolated;
  };
  // GoogleTest would catch an exception, and has lost its pipe by then.
  EXPECT_EXIT([&run]() noexcept { run(); }(), survived, "");
  if (!isolated) GTEST_SKIP() << "This host refuses the user namespace that a target runs in.";
}

INSTANTIATE_TEST_SUITE_P(, FuzzDeathTest, testing::ValuesIn(TargetNames()), [](const auto& test) {
  std::string name = test.param;
  std::ranges::replace(name, '-', '_');
  return name;
});

}  // namespace
}  // namespace picket::fuzz
