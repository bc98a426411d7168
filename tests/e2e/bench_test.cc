// picket-bench runs and checks its jobs. How long they take is no concern of a test.

#include <unistd.h>

#include <csignal>

#include "base/strings.h"
#include "tests/support/stage.h"
#include "tests/support/testbed.h"
#include "tests/support/tree.h"

namespace picket::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class BenchTest : public testing::Test {
 protected:
  Command Bench(Words arguments) const {
    arguments.insert(arguments.begin(), {Staged("bin") + "/picket-bench", "--rounds", "1"});
    Command command = bed_.Native(arguments);
    command.environment["TMPDIR"] = bed_.outside().path();
    command.deadline = std::chrono::minutes(5);
    return command;
  }

  // A script in the workspace, where Bench runs, that stands in for a peer's program.
  std::string Mock(const char* name, const std::string& script) const {
    return bed_.workspace().Write(name, Cat("#!/bin/sh\n", script, "\n"), 0755);
  }

  std::string Written(const char* name) const { return ReadFile(bed_.workspace().Path(name)); }

  const Testbed& bed() const { return bed_; }

 private:
  Testbed bed_;
};

TEST_F(BenchTest, EveryJobGivesItsResultUnderPicketAndNothingIsLeft) {
  const Command command = Bench({"--peer", "policy", "--files", "130", "--tasks", "10"});
  EXPECT_THAT(
      Execute(command),
      Prints(AllOf(HasSubstr("mean of programs"), HasSubstr("| spawn "),
                   ContainsRegex("idle memory .* MB .* [1-9][0-9]*\\.[0-9] MB"),
                   HasSubstr("policy"), Not(HasSubstr("ptrace")), Not(HasSubstr("Absent")))));
  EXPECT_EQ(ReadTree(bed().outside().path()), Tree());
}

TEST_F(BenchTest, TimesBothUplinksOnAVeth) {
  if (geteuid() != 0) GTEST_SKIP() << "containers need root";
  // Picket stands in for runc, which the tests do not install.
  Command command = Bench({"--veth", "--runc", Staged("bin") + "/picket-oci", "--runsc", "absent"});
  command.user.reset();
  EXPECT_THAT(Execute(command),
              Prints(AllOf(ContainsRegex("runc .* packet .* socket"),
                           ContainsRegex("veth-download .*×.*×"), HasSubstr("Absent: gvisor"))));
}

TEST_F(BenchTest, ScalesAJobAndWritesEachFormOfTheReport) {
  EXPECT_THAT(Execute(Bench({"--peer", "review,workspace-write", "--peer", "notify", "--files",
                             "1,401", "--json", "-", "--svg", "chart.svg", "untar-remove"})),
              Prints(AllOf(testing::StartsWith("{"), HasSubstr(R"("name": "untar-remove/1")"),
                           HasSubstr(R"("items": 401)"), HasSubstr("seconds_per_item"))));
  EXPECT_THAT(Written("chart.svg"), AllOf(HasSubstr(">untar-remove/401<"), HasSubstr(">notify<"),
                                          HasSubstr(">workspace-write<")));
}

TEST_F(BenchTest, AWrongResultIsAFailureAndNotATime) {
  const std::string other = Mock("picket", "echo 299");
  const Outcome outcome = Execute(Bench({"--baseline", other, "--peer", "baseline", "300-execs"}));
  EXPECT_THAT(outcome, FailsWith("300-execs under baseline: printed \"299"));
  EXPECT_THAT(outcome.output,
              AllOf(HasSubstr("s ±0%"), HasSubstr("failed"), Not(HasSubstr("make"))));
}

TEST_F(BenchTest, CpuTimeIncludesWhatACommandLeavesRunning) {
  const std::string other = Mock(
      "picket", "python3 -c 'import time\nwhile time.process_time() < 0.2: pass' >/dev/null &");
  EXPECT_THAT(
      Execute(Bench({"--baseline", other, "--peer", "baseline", "--json", "-", "start-up"})),
      Prints(ContainsRegex(R"("cpu_seconds": \{[^}]*"median": 0\.[2-9])")));
}

TEST_F(BenchTest, AnAbsentPeerIsToldAndIsAnErrorOnlyIfItWasNamed) {
  const Words absent = {"--runc", "/none", "--bwrap", "/none", "--runsc", "/none", "start-up"};
  const std::string bench =
      bed().workspace().Write("picket-bench", ReadFile(BuildPath("bin/picket-bench")), 0755);
  Mock("picket", "true");
  Command command = Bench(absent);
  command.argv[0] = bench;
  EXPECT_THAT(Execute(command), Prints(AllOf(ContainsRegex("Absent: gvisor: .*bookworm-backports"),
                                             HasSubstr(" no-fast-lane |"))));
  command.argv.insert(command.argv.end(), {"--peer", "bubblewrap"});
  EXPECT_THAT(Execute(command), FailsWith("install the package bubblewrap"));
}

TEST_F(BenchTest, ContainersGetNoHostNetworkAndNoWritableHostPrograms) {
  if (geteuid() != 0) GTEST_SKIP() << "runc and gVisor are run only by root";
  const std::string runtime = R"sh(
    echo "$@" >"$0.seen"
    until [ "$1" = --bundle ]; do shift; done
    cat "$2/config.json" >>"$0.seen"
    grep " $2/root/usr " /proc/self/mountinfo | cut -d ' ' -f 6 >>"$0.seen")sh";
  Command command = Bench({"--runc", Mock("runc", runtime), "--runsc", Mock("runsc", runtime),
                           "--peer", "runc,gvisor", "start-up"});
  command.user.reset();
  ASSERT_THAT(Execute(command), Succeeds());
  const auto confined = AllOf(HasSubstr(R"({"type":"network"})"),
                              HasSubstr(R"("root":{"path":"root","readonly":true})"));
  EXPECT_THAT(Written("runc.seen"),
              AllOf(confined, HasSubstr(R"("destination":"/usr","options":["bind","ro"])")));
  EXPECT_THAT(Written("runsc.seen"),
              AllOf(confined, HasSubstr("--network=none"), HasSubstr("}ro,")));
}

TEST_F(BenchTest, AnInterruptionEndsTheRunningJobAndLeavesNothing) {
  const std::string other = Mock("picket", R"(touch "$0.started"; exec sleep 1000)");
  Process bench(Bench({"--baseline", other, "--peer", "baseline", "--json", "out", "start-up"}));
  ASSERT_TRUE(Eventually([&] { return bed().workspace().Exists("picket.started"); }));
  bench.Signal(SIGTERM);
  EXPECT_EQ(bench.Finish().exit_code, 128 + SIGTERM);
  EXPECT_EQ(ReadTree(bed().outside().path()), Tree());
  EXPECT_FALSE(bed().workspace().Exists("out"));
}

TEST_F(BenchTest, WrongArgumentsAreToldBeforeAnyWork) {
  EXPECT_THAT(Execute(Bench({"gti-status"})), FailsWith("git-status"));
  EXPECT_THAT(Execute(Bench({"--files", "1000001"})), FailsWith("1000000"));
  EXPECT_THAT(Execute(Bench({"--peer", "baseline"})), FailsWith("needs --baseline"));
  EXPECT_THAT(Execute(Bench({"--svg", "missing/chart.svg"})), FailsWith("missing/chart.svg"));
}

}  // namespace
}  // namespace picket::test
