// What every engine can do with a container.

#include "base/strings.h"
#include "tests/engines/engine.h"

namespace picket::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr int64_t kMebibyte = 1 << 20;

// More than a pipe holds, with every byte value.
std::string Bulk() {
  std::string bytes;
  for (int i = 0; i < kMebibyte; ++i) bytes += static_cast<char>(i % 257);
  return bytes;
}

class ContainerTest : public EngineTest {
 protected:
  // ctr has one status for all its own failures.
  static testing::Matcher<Outcome> CannotStart(int code, const std::string& message) {
    return AllOf(ExitsWith(IsContainerd(engine()) ? 1 : code), FailsWith(message));
  }

  // ctr misses an end of input that comes before the process has started.
  static void ExpectEchoOfInput(Process& echo) {
    PICKET_AWAIT(echo, "ready\n");
    echo.Send(Bulk());
    const Outcome outcome = echo.Finish();
    EXPECT_EQ(outcome.exit_code, 0) << outcome.errors;
    EXPECT_EQ(outcome.output.size(), kMebibyte + 6);
    EXPECT_TRUE(outcome.output == "ready\n" + Bulk());
  }

  // `shell` was started with 30 rows and 100 columns. A size travels apart from the keys, so the
  // shell waits for it.
  static void ExpectInteractive(Process& shell) {
    PICKET_AWAIT(shell, "# ");
    shell.Send("size() { until [ \"$(stty size)\" = \"$*\" ]; do sleep .05; done; echo is$1; }\n");
    shell.Send("tty; size 30 100\n");
    PICKET_AWAIT(shell, "/dev/pts/");
    PICKET_AWAIT(shell, "is30");
    shell.Send("sh -c 'trap \"echo win$((1+1))ch; exit\" WINCH; echo wa$((1+1))it; ");
    shell.Send("while sleep .05; do :; done'; size 40 120\n");
    PICKET_AWAIT(shell, "wa2it");
    shell.Resize({.rows = 40, .columns = 120});
    PICKET_AWAIT(shell, "win2ch");
    PICKET_AWAIT(shell, "is40");

    shell.Send("echo ty$((1+1))pe; sed s/typed/READ/ /dev/tty; exit 7\n");
    PICKET_AWAIT(shell, "ty2pe");
    shell.Send("typed\n\x04");
    PICKET_AWAIT(shell, "READ");
    EXPECT_THAT(shell.Finish(), ExitsWith(7));
  }
};
PICKET_INSTANTIATE(ContainerTest, AllEngines());

TEST_P(ContainerTest, RunsUnderTheRuntimeThatWasAskedFor) {
  const Container container(engine(), {Idle()});
  PICKET_AWAIT(container.client(), "ready");
  EXPECT_THAT(Execute({.argv = {"pgrep", "-x", "picket-sentry"}}),
              ExitsWith(RuntimeIsRunc() ? 1 : 0));
}

TEST_P(ContainerTest, PassesOnItsStreamsAndStatus) {
  const Outcome outcome = Contain(
      {.argv = Shell("echo $$ $WORD; echo err >&2; exit 42"), .environment = {"WORD=two words"}});
  EXPECT_EQ(outcome.output, "1 two words\n");
  EXPECT_EQ(outcome.errors, "err\n");
  EXPECT_EQ(outcome.exit_code, 42);
}

TEST_P(ContainerTest, AProgramThatCannotRunGives126Or127) {
  EXPECT_THAT(Contain({{"absent"}}), CannotStart(127, "executable file not found"));
  EXPECT_THAT(Contain({{"/bin/absent"}}), CannotStart(127, "no such file or directory"));
  EXPECT_THAT(Contain({{"/etc/passwd"}}), CannotStart(126, "permission denied"));
  EXPECT_THAT(Contain({Shell("absent")}), ExitsWith(127));
  EXPECT_THAT(Contain({Shell("/etc/passwd")}), ExitsWith(126));
}

TEST_P(ContainerTest, ReadsItsInputToTheEnd) {
  const Container container(engine(), {Shell("echo ready; cat")});
  ExpectEchoOfInput(container.client());
}

TEST_P(ContainerTest, HasATerminal) {
  const Container container(engine(), {.argv = {"sh"}, .terminal = WindowSize{30, 100}});
  ExpectInteractive(container.client());
}

TEST_P(ContainerTest, IsInterruptedFromItsTerminal) {
  const Container container(engine(),
                            {.argv = Shell("trap 'exit 9' INT; sleep 1000 & echo ready; wait"),
                             .terminal = WindowSize{}});
  PICKET_AWAIT(container.client(), "ready");
  container.client().Send("\x03");
  EXPECT_THAT(container.client().Finish(), ExitsWith(9));
}

TEST_P(ContainerTest, ExecSharesItsFilesAndProcesses) {
  const Container container(
      engine(), {.argv = Shell("echo made >/tmp/file; echo ready; read -r line; cat /tmp/reply"),
                 .environment = {"WORD=inherited"}});
  PICKET_AWAIT(container.client(), "ready");
  const Outcome outcome =
      Execute(container.Exec({Shell("cat /tmp/file /proc/1/comm; echo $WORD $PPID; echo back "
                                    ">/tmp/reply; echo err >&2; exit 5")}));
  EXPECT_EQ(outcome.output, "made\nsh\ninherited 0\n");
  EXPECT_THAT(outcome.errors, HasSubstr("err\n"));
  EXPECT_EQ(outcome.exit_code, 5);

  EXPECT_THAT(
      Execute(container.Exec({.argv = Shell("id -u; pwd"), .user = 1000, .directory = "/tmp"})),
      Prints("1000\n/tmp\n"));
  EXPECT_THAT(Execute(container.Exec({Shell("kill -KILL $$")})), ExitsWith(137));
  // Docker sends this message down the output.
  const Outcome absent = Execute(container.Exec({{"absent"}}));
  EXPECT_THAT(absent.output + absent.errors, HasSubstr("executable file not found"));
  EXPECT_NE(absent.exit_code, 0);

  container.client().Send("\n");
  EXPECT_THAT(container.client().Finish(), Prints("ready\nback\n"));
}

TEST_P(ContainerTest, ExecReadsItsInputOrHasATerminal) {
  const Container container(engine(), {Idle()});
  PICKET_AWAIT(container.client(), "ready");
  Process echo(container.Exec({Shell("echo ready; cat")}));
  ExpectEchoOfInput(echo);
  Process shell(container.Exec({.argv = {"sh"}, .terminal = WindowSize{30, 100}}));
  ExpectInteractive(shell);
}

TEST_P(ContainerTest, ExecEndsWithTheContainer) {
  const Container container(engine(), {Idle()});
  PICKET_AWAIT(container.client(), "ready");
  Process exec(container.Exec({Idle()}));
  PICKET_AWAIT(exec, "ready");
  EXPECT_THAT(container.Stop(), Succeeds());
  EXPECT_THAT(container.client().Finish(), Succeeds());
  EXPECT_NE(exec.Finish().exit_code, 0);
}

TEST_P(ContainerTest, StopLetsItFinish) {
  const Container container(
      engine(), {Shell("trap 'echo stopping; exit 3' TERM; sleep 1000 & echo ready; wait")});
  PICKET_AWAIT(container.client(), "ready");
  EXPECT_THAT(container.Stop(), Succeeds());
  const Outcome outcome = container.client().Finish();
  EXPECT_EQ(outcome.output, "ready\nstopping\n");
  EXPECT_EQ(outcome.exit_code, 3);
}

TEST_P(ContainerTest, GetsOnlyTheSignalsThatItHandlesAndSigkill) {
  const Container container(
      engine(), {Shell("trap 'echo got' USR2; echo ready; while :; do sleep .05; done")});
  PICKET_AWAIT(container.client(), "ready");
  EXPECT_THAT(container.Kill("TERM"), Succeeds());
  EXPECT_THAT(container.Kill("USR2"), Succeeds());
  PICKET_AWAIT(container.client(), "got");
  EXPECT_EQ(container.State(), "running");
  EXPECT_THAT(container.Kill("KILL"), Succeeds());
  EXPECT_THAT(container.client().Finish(), ExitsWith(137));
}

TEST_P(ContainerTest, StandsStillWhilePaused) {
  const Scratch data;
  const Container container(
      engine(), {.argv = Shell(": >/data/ticks; echo ready; while echo >>/data/ticks; do "
                               "sleep .01; done"),
                 .volumes = {{data.path(), "/data"}}});
  PICKET_AWAIT(container.client(), "ready");
  ASSERT_THAT(container.Pause(), Succeeds());
  const size_t ticks = data.Read("ticks").size();
  EXPECT_EQ(container.State(), "paused");
  EXPECT_NE(Execute(container.Exec({{"true"}})).exit_code, 0);
  EXPECT_EQ(data.Read("ticks").size(), ticks);

  ASSERT_THAT(container.Resume(), Succeeds());
  EXPECT_EQ(container.State(), "running");
  EXPECT_TRUE(Eventually([&] { return data.Read("ticks").size() > ticks + 1; }));
  EXPECT_THAT(Execute(container.Exec({{"true"}})), Succeeds());
}

TEST_P(ContainerTest, PausesInTheMiddleOfSystemCalls) {
  const Container container(engine(), {Shell(R"(
      for i in 1 2 3 4; do while :; do echo /bin/* >/tmp/$i; done & done
      echo ready; wait)")});
  PICKET_AWAIT(container.client(), "ready");
  for (int round = 0; round < 5; ++round) {
    ASSERT_THAT(container.Pause(), Succeeds());
    ASSERT_THAT(container.Resume(), Succeeds());
  }
}

TEST_P(ContainerTest, SharesVolumesWithTheHost) {
  const Scratch host;
  host.Write("rw/old", "old\n");
  host.Write("ro/kept", "kept\n");
  const Container container(engine(), {.argv = Shell(R"(
      cat /deep/rw/old /ro/kept /etc/single
      echo new >/deep/rw/new; chown 123:456 /deep/rw/new; chmod 2750 /deep/rw/new; rm /deep/rw/old
      echo changed >/etc/single
      touch /ro/new 2>&1 || echo ready
      until [ -e /ro/late ]; do sleep .05; done)"),
                                       .volumes = {{host.Path("rw"), "/deep/rw"},
                                                   {host.Path("ro"), "/ro", true},
                                                   {host.Write("one", "one\n"), "/etc/single"}}});
  PICKET_AWAIT(container.client(), "ready");
  host.Write("ro/late", "");
  EXPECT_THAT(container.client().Finish(),
              Prints("old\nkept\none\ntouch: /ro/new: Read-only file system\nready\n"));
  EXPECT_THAT(Execute({.argv = Shell("stat -c '%n %u:%g %a' *"), .directory = host.Path("rw")}),
              Prints("new 123:456 2750\n"));
  EXPECT_EQ(host.Read("rw/new"), "new\n");
  EXPECT_EQ(host.Read("one"), "changed\n");
}

TEST_P(ContainerTest, AReadOnlyRootLeavesVolumesWritable) {
  const Scratch data;
  ContainerSpec spec = {.argv = Shell("touch /data/new /dev/shm/new; echo so far; touch /etc/new"),
                        .volumes = {{data.path(), "/data"}},
                        .read_only = true};
  const Outcome outcome = Contain(spec);
  EXPECT_EQ(outcome.output, "so far\n");
  EXPECT_THAT(outcome, FailsWith("/etc/new: Read-only file system"));
  EXPECT_TRUE(data.Exists("new"));
  spec.read_only = false;
  EXPECT_THAT(Contain(spec), Succeeds());
}

TEST_P(ContainerTest, RunsAsTheGivenUser) {
  const Scratch data(1000);
  const Outcome outcome = Contain({.argv = Shell("id -un; id -g; touch /data/new ~user/new; "
                                                 "grep CapEff /proc/self/status; touch /etc/new"),
                                   .volumes = {{data.path(), "/data"}},
                                   .user = 1000});
  EXPECT_EQ(outcome.output, "user\n1000\nCapEff:\t0000000000000000\n");
  EXPECT_THAT(outcome, FailsWith("/etc/new: Permission denied"));
  EXPECT_THAT(Execute({.argv = {"stat", "-c", "%u:%g", data.Path("new")}}), Prints("1000:1000\n"));
}

TEST_P(ContainerTest, IsKilledPastItsMemoryLimit) {
  const auto use = [](const std::string& size) {
    return Contain({.argv = {"dd", "if=/dev/zero", "of=/dev/null", "count=1", "bs=" + size},
                    .memory = 64 * kMebibyte});
  };
  EXPECT_THAT(use("32M"), Succeeds());
  EXPECT_THAT(use("128M"), ExitsWith(137));
}

TEST_P(ContainerTest, CannotForkPastItsProcessLimit) {
  const auto start = [](int count) {
    return Contain(
        {.argv = Shell(Cat("for i in $(seq ", count, "); do sleep 1000 & done; echo started")),
         .pids = 64});
  };
  EXPECT_THAT(start(32), Prints("started\n"));
  EXPECT_THAT(start(64), FailsWith("can't fork"));
}

TEST_P(ContainerTest, StatisticsShowWhatItUses) {
  const Container container(engine(), {Shell(R"(
      echo ready; read -r line
      for i in $(seq 20); do sleep 1000 & done
      dd if=/dev/zero bs=64M count=1 | { head -c 1 >/dev/null; echo grown; sleep 1000; })")});
  PICKET_AWAIT(container.client(), "ready");
  const Usage before = container.Stats();
  container.client().Send("\n");
  PICKET_AWAIT(container.client(), "grown");
  const Usage after = container.Stats();
  EXPECT_GE(before.pids, 1);
  EXPECT_GE(after.pids, before.pids + 20);
  EXPECT_LT(before.memory, 48 * kMebibyte);
  EXPECT_GE(after.memory, 64 * kMebibyte);
}

}  // namespace
}  // namespace picket::test
