// The other tests rely on these: a variant that kept root's powers would prove nothing.

#include <unistd.h>

#include <csignal>

#include "base/strings.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

using SupportTest = VariantTest;
PICKET_INSTANTIATE(SupportTest, EachStarter());

TEST_P(SupportTest, RunsAsTheVariantsUserInItsWorkspace) {
  const uid_t user = GetParam().User().value_or(geteuid());
  EXPECT_EQ(user == 0, GetParam().starter == Starter::kRoot);
  bed().workspace().Write("folder/file", "");
  EXPECT_THAT(Execute(bed().Native(Shell("rm folder/file; id -u; pwd"))),
              Prints(Cat(user, "\n", bed().workspace().path(), "\n")));
}

TEST_P(SupportTest, CarriesMoreThanAPipeHolds) {
  Command command = bed().Native({"cat"});
  command.input.assign(1'000'000, 'x');
  EXPECT_TRUE(Execute(command).output == command.input);
}

TEST_P(SupportTest, DrivesATerminal) {
  Command command = bed().Native(Shell("read line; stty size; exec cat"));
  command.terminal = WindowSize{};
  Process process(command);
  process.Resize({.rows = 30, .columns = 90});
  process.Send("\n");
  ASSERT_TRUE(process.Await("30 90")) << process.so_far();
  process.Send("first\n");
  ASSERT_TRUE(process.Await("first\r\nfirst")) << process.so_far();
  process.Send("\x03");
  EXPECT_EQ(process.Finish().signal, SIGINT);
}

}  // namespace
}  // namespace picket::test
