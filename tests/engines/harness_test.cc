// bin/with-engine itself. These run outside it.

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "base/strings.h"
#include "tests/engines/engine.h"
#include "tests/support/stage.h"

namespace picket::test {
namespace {

using testing::HasSubstr;

// Leaves a frozen container, which SIGKILL alone does not end, and writes where engines do.
constexpr std::string_view kMess = R"(
  ctr run --detach localhost/test:1 frozen sleep 1000
  ctr tasks pause frozen
  touch /etc/picket-mess /usr/picket-mess /var/picket-mess /run/picket-mess
  ip link add picket-mess type veth
  echo ready; read -r status; exit $status)";

class HarnessTest : public testing::Test {
 protected:
  void SetUp() override {
    Command probe = WithEngine({"none", "true"});
    probe.deadline = std::chrono::seconds(900);  // It may have the cache to fill.
    const Outcome outcome = Execute(probe);
    if (outcome.exit_code == 77) GTEST_SKIP() << outcome.errors;
    ASSERT_THAT(outcome, Succeeds());
  }

  static Command WithEngine(Words arguments) {
    arguments.insert(arguments.begin(), SourcePath("tests/engines/bin/with-engine"));
    Command command = {.argv = std::move(arguments)};
    for (const char* name : {"HOME", "XDG_CACHE_HOME"}) {
      if (const char* value = std::getenv(name)) command.environment[name] = value;
    }
    return command;
  }

  // A cgroup cannot go before its processes have.
  static bool HasCgroups(const Process& harness) {
    const std::string pattern = Cat("picket-engine-", harness.pid(), "-*");
    return !Execute({.argv = {"find", "/sys/fs/cgroup", "-name", pattern}}).output.empty();
  }
};

TEST_F(HarnessTest, LeavesNothingWhenItsCommandFails) {
  Process harness(WithEngine({"containerd", "sh", "-ec", std::string(kMess)}));
  PICKET_AWAIT(harness, "ready");
  EXPECT_TRUE(HasCgroups(harness));
  for (const char* folder : {"/etc", "/usr", "/var", "/run", "/sys/class/net"}) {
    EXPECT_FALSE(std::filesystem::exists(Cat(folder, "/picket-mess")));
  }
  harness.Send("3\n");
  EXPECT_THAT(harness.Finish(), ExitsWith(3));
  EXPECT_FALSE(HasCgroups(harness));
}

TEST_F(HarnessTest, LeavesNothingWhenKilled) {
  Process harness(WithEngine({"containerd", "sh", "-ec", std::string(kMess)}));
  PICKET_AWAIT(harness, "ready");
  harness.Signal(SIGKILL);
  EXPECT_TRUE(Eventually([&] { return !HasCgroups(harness); }));
}

TEST_F(HarnessTest, SkipsWithoutRoot) {
  const Scratch copy;
  for (const char* name :
       {"scripts/common.sh", "tests/engines/cgroups.sh", "tests/engines/bin/with-engine"}) {
    copy.Write(name, ReadFile(SourcePath(name)), 0755);
  }
  const Outcome outcome = Execute(
      {.argv = {copy.Path("tests/engines/bin/with-engine"), "none", "true"}, .user = kNobody});
  EXPECT_EQ(outcome.exit_code, 77);
  EXPECT_THAT(outcome.errors, HasSubstr("need root"));
}

}  // namespace
}  // namespace picket::test
