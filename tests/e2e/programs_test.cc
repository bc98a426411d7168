// Each script in programs/ must print under Picket what it prints natively. It starts in the
// project that project.sh makes, and prints nothing that differs from one run to the next.

#include <algorithm>
#include <filesystem>
#include <tuple>

#include "base/strings.h"
#include "tests/support/stage.h"
#include "tests/support/testbed.h"
#include "tests/support/tree.h"

namespace picket::test {
namespace {

using ProgramAndVariant = std::tuple<std::string, Variant>;

Words Programs() {
  Words names;
  for (const auto& entry : std::filesystem::directory_iterator(SourcePath("tests/e2e/programs"))) {
    names.push_back(entry.path().stem());
  }
  std::ranges::sort(names);
  return names;
}

std::string NameOf(const testing::TestParamInfo<ProgramAndVariant>& info) {
  return Cat(std::get<std::string>(info.param), "_", std::get<Variant>(info.param).Name());
}

class ProgramTest : public testing::TestWithParam<ProgramAndVariant> {
 protected:
  void SetUp() override {
    const Variant& variant = std::get<Variant>(GetParam());
    if (const auto obstacle = variant.Obstacle()) GTEST_SKIP() << *obstacle;
    const Testbed native_bed(variant);
    MakeProject(native_bed);
    const Outcome native = Execute(native_bed.Native({"./program"}));
    ASSERT_THAT(native, Prints(testing::Not(""))) << "Two identical failures prove nothing.";
    native_output_ = native.output;
    MakeProject(bed_.emplace(variant));
  }

  const Testbed& bed() const { return *bed_; }

  void ExpectNativeOutput(const std::string& mode, Words options = {}) const {
    options.insert(options.end(), {"--mode", mode});
    const Outcome sandboxed = Execute(bed().Sandboxed({"./program"}, options));
    EXPECT_EQ(sandboxed.exit_code, 0) << sandboxed.errors;
    EXPECT_EQ(sandboxed.output, native_output_) << sandboxed.errors;
  }

 private:
  static void MakeProject(const Testbed& bed) {
    const std::string script = Cat("tests/e2e/programs/", std::get<std::string>(GetParam()), ".sh");
    bed.workspace().Write("program", ReadFile(SourcePath(script)), 0755);
    ASSERT_THAT(Execute(bed.Native(Shell(ReadFile(SourcePath("tests/e2e/project.sh"))))),
                Succeeds());
  }

  std::optional<Testbed> bed_;
  std::string native_output_;
};

using ReviewedProgramTest = ProgramTest;
INSTANTIATE_TEST_SUITE_P(, ReviewedProgramTest,
                         testing::Combine(testing::ValuesIn(Programs()),
                                          testing::ValuesIn(AllVariants())),
                         NameOf);

TEST_P(ReviewedProgramTest, MatchesNativeAndLeavesTheProjectUntouched) {
  const Tree before = ReadTree(bed().workspace().path());
  ExpectNativeOutput("review");
  EXPECT_EQ(ReadTree(bed().workspace().path()), before);
}

using WritingProgramTest = ProgramTest;
INSTANTIATE_TEST_SUITE_P(, WritingProgramTest,
                         testing::Combine(testing::ValuesIn(Programs()),
                                          testing::ValuesIn(EachStarter())),
                         NameOf);

TEST_P(WritingProgramTest, MatchesNative) { ExpectNativeOutput("workspace-write"); }

using StrictProgramTest = ProgramTest;
INSTANTIATE_TEST_SUITE_P(, StrictProgramTest,
                         testing::Combine(testing::Values("git", "make", "node", "python"),
                                          testing::Values(Variant{"notify"}, Variant{"ptrace"})),
                         NameOf);
// Python's script makes a terminal, which it could not.
INSTANTIATE_TEST_SUITE_P(Landlock, StrictProgramTest,
                         testing::Combine(testing::Values("git", "make", "node"),
                                          testing::Values(Variant{.landlock = true})),
                         NameOf);

TEST_P(StrictProgramTest, MatchesNative) { ExpectNativeOutput("review", {"--profile", "strict"}); }

}  // namespace
}  // namespace picket::test
