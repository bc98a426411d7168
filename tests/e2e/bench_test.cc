// picket-bench runs and checks its jobs. How long they take is no concern of a test.

#include "tests/support/stage.h"
#include "tests/support/testbed.h"
#include "tests/support/tree.h"

namespace picket::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

TEST(BenchTest, EveryJobGivesItsResultUnderPicketAndNothingIsLeft) {
  const Testbed bed;
  Command command =
      bed.Native({Staged("bin") + "/picket-bench", "--rounds", "1", "--peer", "notify"});
  command.environment["TMPDIR"] = bed.outside().path();
  command.deadline = std::chrono::minutes(5);
  EXPECT_THAT(Execute(command), Prints(AllOf(HasSubstr("mean of programs"), HasSubstr("| spawn "),
                                             HasSubstr("notify"), Not(HasSubstr("ptrace")))));
  EXPECT_EQ(ReadTree(bed.outside().path()), Tree());
}

TEST(BenchTest, AWrongResultIsAFailureAndNotATime) {
  const Testbed bed;
  const std::string bench =
      bed.outside().Write("picket-bench", ReadFile(BuildPath("bin/picket-bench")), 0755);
  bed.outside().Write("picket", "#!/bin/sh\necho 299\n", 0755);
  const Outcome outcome = Execute(bed.Native({bench, "--rounds", "1", "300-execs"}));
  EXPECT_THAT(outcome, FailsWith("300-execs under notify: printed \"299"));
  EXPECT_THAT(outcome.output,
              AllOf(HasSubstr(" ms "), HasSubstr("failed"), Not(HasSubstr("python"))));
}

TEST(BenchTest, AnUnknownJobIsAnErrorThatListsTheJobs) {
  EXPECT_THAT(Execute({.argv = {BuildPath("bin/picket-bench"), "gti-status"}}),
              FailsWith("git-status"));
}

}  // namespace
}  // namespace picket::test
