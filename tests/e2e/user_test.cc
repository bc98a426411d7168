// Who the guest is in its own eyes, which need not be who started it.

#include "tests/support/testbed.h"

namespace picket::test {
namespace {

using UserTest = VariantTest;
PICKET_INSTANTIATE(UserTest, EachStarter());

TEST_P(UserTest, IsTheStarterByDefault) {
  bed().workspace().Write("file", "");
  const Words script = Shell("id -u; id -g; touch new; stat -c %u:%g . file new");
  const Outcome sandboxed = Execute(bed().Sandboxed(script));
  const Outcome native = Execute(bed().Native(script));
  ASSERT_THAT(native, Succeeds());
  EXPECT_THAT(sandboxed, Prints(native.output));
}

TEST_P(UserTest, IsWhoeverIsAskedFor) {
  EXPECT_THAT(Execute(bed().Sandboxed(Shell("id -u; id -g; touch /tmp/f; stat -c %u:%g /tmp/f"),
                                      {"--user", "1234:5678"})),
              Prints("1234\n5678\n1234:5678\n"));
}

TEST_P(UserTest, OnlyRootGivesFilesAway) {
  const Words script = Shell("touch /tmp/f; chown 7:8 /tmp/f; stat -c %u:%g /tmp/f");
  EXPECT_THAT(Execute(bed().Sandboxed(script, {"--user", "0:0"})), Prints("7:8\n"));
  EXPECT_THAT(Execute(bed().Sandboxed(script, {"--user", "1234:1234"})),
              FailsWith("Operation not permitted"));
}

TEST_P(UserTest, DroppingRootBringsPermissionChecks) {
  const Outcome outcome = Execute(bed().Sandboxed(Shell(R"(
    cd /tmp
    echo public >public
    (umask 077; echo private >private)
    setpriv --reuid 1234 --regid 1234 --clear-groups cat public private)"),
                                                  {"--user", "0:0"}));
  EXPECT_EQ(outcome.output, "public\n");
  EXPECT_THAT(outcome, FailsWith("private: Permission denied"));
}

TEST_P(UserTest, OwnersAreKeptInTheSandboxAndNotOnTheHost) {
  bed().workspace().Write("file", "");
  const Words owner = {"stat", "-c", "%u:%g", "file"};
  const Words options = {"--user", "0:0", "--name", "work"};
  const std::string before = Execute(bed().Native(owner)).output;
  ASSERT_THAT(Execute(bed().Sandboxed({"chown", "7:8", "file"}, options)), Succeeds());
  EXPECT_THAT(Execute(bed().Sandboxed(owner, options)), Prints("7:8\n"));
  EXPECT_THAT(Execute(bed().Native(owner)), Prints(before));
}

}  // namespace
}  // namespace picket::test
