// A container's processes, the first and those of `exec`: who they are, and their streams.

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <csignal>

#include "base/message.h"
#include "base/strings.h"
#include "tests/support/bundle.h"
#include "tests/support/must.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// By platform.
class OciProcessTest : public BundleTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    BundleTest::SetUp();
    if (!IsSkipped() && GetParam() != "notify") bundle().AddFlags({"--platform", GetParam()});
    prctl(PR_SET_CHILD_SUBREAPER, 1);
  }
  void TearDown() override { prctl(PR_SET_CHILD_SUBREAPER, 0); }

  Outcome StartIdle() {
    bundle().Patch(R"({"process": {"args": ["sleep", "1000"]}})");
    return bundle().Detached({"run", "--detach", bundle().id()});
  }

  // Returns the pid in the pid file.
  pid_t ExecDetached(const std::string& script) {
    EXPECT_THAT(bundle().Detached(
                    {"exec", "--detach", "--pid-file", "pid", bundle().id(), "sh", "-c", script}),
                Succeeds());
    return std::stoi(bundle().folder().Read("pid"));
  }

  bool Appears(const std::string& name) {
    return Eventually([&] { return bundle().folder().Exists("rootfs/" + name); });
  }

  static int Reap(pid_t pid) {
    int status = 0;
    EXPECT_TRUE(Eventually([&] { return waitpid(pid, &status, WNOHANG) == pid; }));
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
};
INSTANTIATE_TEST_SUITE_P(, OciProcessTest, testing::Values("notify", "ptrace"),
                         [](const auto& instance) { return instance.param; });

TEST_P(OciProcessTest, TheCommandIsProcessOne) {
  EXPECT_THAT(
      Execute(bundle().Run("echo $$ $PPID /proc/[0-9]* /proc/1/fd/*; kill $$; echo spared")),
      Prints("1 0 /proc/1 /proc/1/fd/0 /proc/1/fd/1 /proc/1/fd/2 /proc/1/fd/3\nspared\n"));
  EXPECT_EQ(Execute(bundle().Run("sleep 1000 & exit 42")).exit_code, 42);
}

TEST_P(OciProcessTest, ProcessOneDiesOfItsOwnFaults) {
  EXPECT_EQ(Execute(bundle().Run("ulimit -c 0; ulimit -s 256; f() { f; }; f")).exit_code,
            128 + SIGSEGV);
  EXPECT_THAT(Execute(bundle().Run("kill -SEGV $$; echo spared")), Prints("spared\n"));
}

TEST_P(OciProcessTest, HasItsUserCapabilitiesAndLimits) {
  bundle().Patch(R"({"hostname": "box", "process": {
      "user": {"uid": 1000, "gid": 1000, "additionalGids": [7], "umask": 63},
      "cwd": "/made/for/it", "env": ["PATH=/bin", "GREETING=a b"], "oomScoreAdj": 500,
      "capabilities": {"inheritable": ["CAP_CHOWN"], "ambient": ["CAP_CHOWN"]},
      "rlimits": [{"type": "RLIMIT_NOFILE", "soft": 100, "hard": 200}]}})");
  const std::string script =
      "id; umask; pwd; hostname; echo $GREETING $HOME; ulimit -Sn; ulimit -Hn;"
      "grep -E 'CapEff|CapBnd|NoNewPrivs|SigBlk' /proc/self/status";
  const std::string expected =
      "uid=1000(app) gid=1000(app) groups=7\n0077\n/made/for/it\nbox\na b /home/app\n100\n200\n"
      "SigBlk:\t0000000000000000\nCapEff:\t0000000000000001\nCapBnd:\t00000000a80425fb\n"
      "NoNewPrivs:\t1\n";
  EXPECT_THAT(Execute(bundle().Run(script)), Prints(expected));
  ASSERT_THAT(StartIdle(), Succeeds());
  EXPECT_THAT(Execute(bundle().Exec(script)), Prints(expected));
  const std::string pid =
      JsonAt(Execute(bundle().Oci({"ps", "-f", "json", bundle().id()})).output, "/0");
  EXPECT_EQ(ReadFile(Cat("/proc/", pid, "/oom_score_adj")), "500\n");
}

TEST_P(OciProcessTest, RootHasOnlyTheCapabilitiesGiven) {
  EXPECT_THAT(Execute(bundle().Run("touch /a; chown 5 /a")), Succeeds());
  bundle().Patch(
      R"({"process": {"capabilities": {"bounding": [], "effective": [], "permitted": []}}})");
  EXPECT_THAT(Execute(bundle().Run("touch /b; chown 5 /b")), FailsWith("not permitted"));
}

TEST_P(OciProcessTest, StreamsCarryEverything) {
  Command command = bundle().Run("cat; echo complaint >/dev/stderr");
  command.input = std::string(size_t{1} << 20, 'x');
  const Outcome piped = Execute(command);
  EXPECT_TRUE(piped.output == command.input);
  EXPECT_EQ(piped.errors, "complaint\n");

  // A file is relayed, to its last byte.
  bundle().SetScript("test -c /dev/stdin; seq 100000; echo last >&2");
  ASSERT_THAT(bundle().Detached({"run", bundle().id()}), Succeeds());
  EXPECT_THAT(bundle().folder().Read("output"), testing::EndsWith("\n100000\nlast\n"));
}

TEST_P(OciProcessTest, GetsOnlyTheDescriptorsThatArePreserved) {
  const OwnedFd note = Must(OpenAt(AT_FDCWD, bundle().folder().Write("note", "kept\n"), O_RDONLY));
  const OwnedFd folder = Must(OpenAt(AT_FDCWD, bundle().folder().path(), O_RDONLY));
  bundle().SetScript("cat <&3; test ! -e /proc/$$/fd/4");
  const auto preserving = [&](const char* count) {
    Command command = bundle().Oci({"run", "--preserve-fds", count, bundle().id()});
    command.descriptors = {{3, note.get()}, {4, folder.get()}};
    return Execute(command);
  };
  EXPECT_THAT(preserving("1"), Prints("kept\n"));
  EXPECT_THAT(preserving("2"), FailsWith("descriptor 4: it must be a pipe"));
  EXPECT_THAT(preserving("3"), FailsWith("descriptor 5"));
}

TEST_P(OciProcessTest, RunsOnTheCallersTerminal) {
  bundle().Patch(R"({"process": {"terminal": true}})");
  Command command = bundle().Run(
      "tty; stty size; trap 'stty size; exit 5' WINCH; echo up; read line </dev/tty;"
      "echo got $line; while :; do sleep 1 & wait; done");
  command.terminal = {30, 100};
  Process run(command);
  ASSERT_TRUE(run.Await("/dev/pts/0\r\n30 100\r\nup")) << run.so_far();
  run.Send("this\n");
  ASSERT_TRUE(run.Await("got this"));
  run.Resize({40, 120});
  EXPECT_TRUE(run.Await("40 120"));
  EXPECT_EQ(run.Finish().exit_code, 5);
}

TEST_P(OciProcessTest, SendsTheTerminalToTheConsoleSocket) {
  const OwnedFd listener = Must(Own(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)));
  sockaddr_un address{.sun_family = AF_UNIX};
  bundle().folder().Path("console").copy(address.sun_path, sizeof address.sun_path - 1);
  ASSERT_EQ(bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  ASSERT_EQ(listen(listener.get(), 1), 0);
  bundle().Patch(R"({"process": {"terminal": true, "consoleSize": {"height": 12, "width": 34}}})");
  bundle().SetScript("stty size >/dev/console");
  // With pipes, which `create` must let go of.
  ASSERT_THAT(Execute(bundle().Oci({"create", "--console-socket", "console", bundle().id()})),
              Succeeds());
  const OwnedFd connection = Must(Own(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)));
  const OwnedFd master = Must(ReceiveMessage(connection.get(), 100)).fd;
  ASSERT_THAT(Execute(bundle().Oci({"start", bundle().id()})), Succeeds());
  // It ends, with EIO, when the container does.
  Command read{{"cat"}};
  read.descriptors = {{0, master.get()}};
  EXPECT_EQ(Execute(read).output, "12 34\r\n");
}

TEST_P(OciProcessTest, ExecJoinsTheContainer) {
  ASSERT_THAT(StartIdle(), Succeeds());
  EXPECT_THAT(Execute(bundle().Exec("echo $PPID; ps -o comm")),
              Prints(AllOf(testing::StartsWith("0\n"), Not(HasSubstr("spawner")))));
  EXPECT_THAT(Execute(bundle().Exec("id -u; id -G; pwd; echo $A $HOME",
                                    {"-u", "1000:9", "-g", "8", "--cwd", "/tmp", "-e", "A=b"})),
              Prints("1000\n9 8\n/tmp\nb /home/app\n"));
  EXPECT_EQ(Execute(bundle().Exec("exit 9")).exit_code, 9);
  EXPECT_EQ(Execute(bundle().Exec("kill -USR1 $$")).exit_code, 128 + SIGUSR1);
  EXPECT_THAT(Execute(bundle().Oci({"exec", bundle().id(), "absent"})),
              FailsWith("executable file not found"));
  EXPECT_THAT(Execute(bundle().Exec("true", {"--cwd", "/absent"})), FailsWith("no such file"));

  // Nothing that a guest does takes `exec` away.
  Execute(bundle().Exec("kill -9 -1"));
  bundle().folder().Write("process.json",
                          R"({"args": ["sh", "-c", "ulimit -n; chown 1 /tmp"], "cwd": "/",
      "env": ["PATH=/bin"], "user": {"uid": 0, "gid": 0}})");
  EXPECT_THAT(Execute(bundle().Oci({"exec", "--process", "process.json", bundle().id()})),
              Prints("1024\n"));

  Command interactive = bundle().Exec("tty; echo up; sleep 1000", {"-t"});
  interactive.terminal.emplace();
  Process shell(interactive);
  ASSERT_TRUE(shell.Await("/dev/pts/0\r\nup")) << shell.so_far();
  shell.Send("\x03");
  EXPECT_EQ(shell.Finish().exit_code, 128 + SIGINT);
}

TEST_P(OciProcessTest, ManyExecsAtOnceGetTheirOwnStreams) {
  ASSERT_THAT(StartIdle(), Succeeds());
  std::vector<std::unique_ptr<Process>> all;
  all.reserve(20);
  for (int i = 0; i < 20; ++i)
    all.push_back(std::make_unique<Process>(bundle().Exec(Cat("cat; exit ", i))));
  for (int i = 19; i >= 0; --i) {
    all[i]->Send(Cat(i));
    const Outcome outcome = all[i]->Finish();
    EXPECT_EQ(outcome.exit_code, i);
    EXPECT_EQ(outcome.output, Cat(i));
  }
}

TEST_P(OciProcessTest, ADetachedExecsPidStandsForIt) {
  ASSERT_THAT(StartIdle(), Succeeds());
  EXPECT_EQ(Reap(ExecDetached("echo said; exit 6")), 6);
  EXPECT_EQ(bundle().folder().Read("output"), "said\n");

  pid_t pid = ExecDetached("trap 'exit 7' HUP; touch /a; while :; do sleep 1 & wait; done");
  ASSERT_TRUE(Appears("a"));
  kill(pid, SIGHUP);
  EXPECT_EQ(Reap(pid), 7);

  pid = ExecDetached("echo $$ >/pid; touch /b; exec sleep 1000");
  ASSERT_TRUE(Appears("b"));
  const Command alive = bundle().Exec("kill -0 $(cat /pid)");
  EXPECT_THAT(Execute(alive), Succeeds());
  kill(pid, SIGKILL);
  EXPECT_EQ(Reap(pid), 137);
  EXPECT_TRUE(Eventually([&] { return Execute(alive).exit_code == 1; }));

  pid = ExecDetached("exec sleep 1000");
  EXPECT_THAT(Execute(bundle().Oci({"kill", bundle().id(), "KILL"})), Succeeds());
  EXPECT_EQ(Reap(pid), 137);
}

}  // namespace
}  // namespace picket::test
