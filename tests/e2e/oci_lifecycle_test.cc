// `picket-oci` as an engine drives it: states, signals, hooks, errors, and what is left behind.

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <random>
#include <thread>

#include "base/strings.h"
#include "tests/support/bundle.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

namespace files = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr const char* kIdle = "trap 'exit 3' TERM; touch /up; while :; do sleep 1 & wait; done";

class OciLifecycleTest : public BundleTest {
 protected:
  // As an engine is, we are the one who reaps.
  OciLifecycleTest() { prctl(PR_SET_CHILD_SUBREAPER, 1); }
  ~OciLifecycleTest() override { prctl(PR_SET_CHILD_SUBREAPER, 0); }

  Outcome Do(Words arguments, const Words& after = {}) {
    arguments.push_back(bundle().id());
    arguments.insert(arguments.end(), after.begin(), after.end());
    return Execute(bundle().Oci(arguments));
  }
  Outcome Create() { return bundle().Detached({"create", "--pid-file", "pid", bundle().id()}); }
  pid_t Pid() { return std::stoi(bundle().folder().Read("pid")); }
  bool Appears(const std::string& name) {
    return Eventually([&] { return bundle().folder().Exists(name); });
  }

  void StartIdle() {
    bundle().SetScript(kIdle);
    ASSERT_THAT(Create(), Succeeds());
    ASSERT_THAT(Do({"start"}), Succeeds());
    ASSERT_TRUE(Appears("rootfs/up"));
  }

  static int Reap(pid_t pid) {
    int status = 0;
    EXPECT_TRUE(Eventually([&] { return waitpid(pid, &status, WNOHANG) == pid; }));
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }

  // A hook that appends its name and its input to the file "hooks".
  void AddHook(const std::string& kind, const std::string& then = "true",
               const std::string& more = "") {
    const std::string log = kind == "startContainer" ? "" : bundle().folder().Path("rootfs");
    bundle().Append("/hooks/" + kind, Cat(R"({"path": "/bin/sh", "env": ["PATH=/bin"], )", more,
                                          R"("args": ["sh", "-c", "cat >)", log, "/", kind,
                                          "; echo ", kind, " >>", log, "/hooks; ", then, R"("]})"));
  }

  // All that bears the container's id or holds its bundle.
  Words Leftovers() {
    Words found;
    const auto any_child = [] {
      pid_t reaped = 0;
      while ((reaped = waitpid(-1, nullptr, WNOHANG)) > 0) {
      }
      return reaped == 0;
    };
    if (!Eventually([&] { return !any_child(); })) found.push_back("a process");
    std::error_code error;
    for (const auto& entry : files::directory_iterator(bundle().folder().Path("state"), error)) {
      found.push_back(entry.path());
    }
    if (ReadFile("/proc/self/mountinfo").find(bundle().folder().path()) != std::string::npos) {
      found.push_back("a mount");
    }
    // Others' cgroups come and go meanwhile, at which `find` complains and goes on.
    const std::string groups = Execute({{"find", "/sys/fs/cgroup", "-name", bundle().id()}}).output;
    if (!groups.empty()) found.push_back(groups);
    return found;
  }
};

TEST_F(OciLifecycleTest, GoesThroughItsStates) {
  bundle().SetScript(kIdle);
  bundle().Patch(R"({"annotations": {"colour": "green"}})");
  ASSERT_THAT(Create(), Succeeds());
  EXPECT_EQ(bundle().State(), "created");
  EXPECT_EQ(bundle().State("pid"), Cat(Pid()));
  EXPECT_EQ(bundle().State("bundle"), bundle().folder().path());
  EXPECT_EQ(bundle().State("annotations/colour"), "green");
  EXPECT_THAT(ReadFile(Cat("/proc/", Pid(), "/cgroup")), HasSubstr(bundle().id()));
  EXPECT_THAT(Execute(bundle().Exec("test ! -e /up")), Succeeds());

  ASSERT_THAT(Do({"start"}), Succeeds());
  ASSERT_TRUE(Appears("rootfs/up"));
  EXPECT_EQ(bundle().State(), "running");
  EXPECT_THAT(Execute(bundle().Oci({"list"})),
              Prints(AllOf(HasSubstr(bundle().id()), HasSubstr("running"))));
  EXPECT_EQ(JsonAt(Execute(bundle().Oci({"list", "-f", "json"})).output, "/0/id"), bundle().id());
  EXPECT_THAT(Do({"start"}), FailsWith("running"));
  EXPECT_THAT(Do({"delete"}), FailsWith("running"));
  EXPECT_THAT(Do({"create"}), FailsWith("already exists"));
  EXPECT_EQ(bundle().State(), "running");

  EXPECT_THAT(Do({"kill"}), Succeeds());
  EXPECT_EQ(Reap(Pid()), 3);
  EXPECT_EQ(bundle().State(), "stopped");
  EXPECT_THAT(Do({"kill"}), FailsWith("container not running"));
  EXPECT_THAT(Execute(bundle().Exec("true")), FailsWith("stopped"));
  EXPECT_THAT(Do({"delete"}), Succeeds());
  EXPECT_THAT(Do({"state"}), FailsWith("does not exist"));
  EXPECT_THAT(Do({"delete", "--force"}), Succeeds());
  EXPECT_THAT(Leftovers(), IsEmpty());
}

TEST_F(OciLifecycleTest, SignalsSentToItsPidReachTheCommand) {
  ASSERT_NO_FATAL_FAILURE(StartIdle());
  kill(Pid(), SIGTERM);
  EXPECT_EQ(Reap(Pid()), 3);
}

TEST_F(OciLifecycleTest, KillEndsItWith137) {
  ASSERT_NO_FATAL_FAILURE(StartIdle());
  EXPECT_THAT(Do({"kill"}, {"NONSENSE"}), FailsWith("unknown signal"));
  EXPECT_THAT(Do({"kill"}, {"sigkill"}), Succeeds());
  EXPECT_EQ(Reap(Pid()), 137);
}

TEST_F(OciLifecycleTest, KillAllReachesEveryProcess) {
  bundle().SetScript("sh -c 'touch /up; exec sleep 1000' || exit $?");
  ASSERT_THAT(Create(), Succeeds());
  ASSERT_THAT(Do({"start"}), Succeeds());
  ASSERT_TRUE(Appears("rootfs/up"));
  // Process 1 has no handler for these, and so does not get them.
  EXPECT_THAT(Do({"kill"}, {"USR2"}), Succeeds());
  EXPECT_THAT(Do({"kill", "--all"}, {"10"}), Succeeds());
  EXPECT_EQ(Reap(Pid()), 128 + SIGUSR1);
}

TEST_F(OciLifecycleTest, PausesResumesAndDiesPaused) {
  ASSERT_NO_FATAL_FAILURE(StartIdle());
  EXPECT_THAT(Do({"resume"}), FailsWith("running"));
  ASSERT_THAT(Do({"pause"}), Succeeds());
  EXPECT_EQ(bundle().State(), "paused");
  EXPECT_THAT(Execute(bundle().Exec("true")), FailsWith("paused"));
  ASSERT_THAT(Do({"resume"}), Succeeds());
  EXPECT_THAT(Execute(bundle().Exec("true")), Succeeds());
  ASSERT_THAT(Do({"pause"}), Succeeds());
  EXPECT_THAT(Do({"delete", "--force"}), Succeeds());
  EXPECT_EQ(Reap(Pid()), 137);
  EXPECT_THAT(Leftovers(), IsEmpty());
}

TEST_F(OciLifecycleTest, PausesAGuestThatIsBusyWithTrappedCalls) {
  bundle().SetScript("for i in 1 2 3 4; do while :; do ls -l /bin >>/log; done & done; wait");
  ASSERT_THAT(bundle().Detached({"run", "--detach", bundle().id()}), Succeeds());
  ASSERT_TRUE(Appears("rootfs/log"));
  const auto written = [&] { return files::file_size(bundle().folder().Path("rootfs/log")); };
  for (int round = 0; round < 8; ++round) {
    ASSERT_THAT(Do({"pause"}), Succeeds());
    const uintmax_t before = written();
    EXPECT_EQ(bundle().State(), "paused");
    EXPECT_EQ(written(), before);
    ASSERT_THAT(Do({"resume"}), Succeeds());
    EXPECT_TRUE(Eventually([&] { return written() > before; }));
  }
}

TEST_F(OciLifecycleTest, LeavesAnothersCgroupAlone) {
  ASSERT_NO_FATAL_FAILURE(StartIdle());
  ASSERT_THAT(Do({"pause"}), Succeeds());
  EXPECT_THAT(Execute(bundle().Oci({"create", "twin"})), FailsWith("in use"));
  // This one fails before it has looked at the cgroup.
  bundle().Patch(R"({"process": {"cwd": "/up/beneath"}})");
  EXPECT_THAT(Execute(bundle().Oci({"create", "twin"})), FailsWith("cwd"));
  EXPECT_FALSE(bundle().folder().Exists("state/twin"));
  EXPECT_EQ(bundle().State(), "paused");
}

TEST_F(OciLifecycleTest, AnExecThatIsKilledBeforeItStartsLeavesNoProcess) {
  ASSERT_NO_FATAL_FAILURE(StartIdle());
  ASSERT_THAT(Do({"pause"}), Succeeds());
  {
    const Process exec(bundle().Exec("exec sleep 777", {"--ignore-paused"}));
    const std::string call = Cat("/proc/", exec.pid(), "/syscall");
    ASSERT_TRUE(Eventually([&] { return ReadFile(call).starts_with(Cat(SYS_recvmsg, " ")); }));
  }
  ASSERT_THAT(Do({"resume"}), Succeeds());
  // Processes are spawned in order, so that one has been by now.
  ASSERT_THAT(Execute(bundle().Exec("true")), Succeeds());
  EXPECT_TRUE(Eventually(
      [&] { return Execute(bundle().Exec("ps | grep '[s]leep 77[7]'")).exit_code == 1; }));
}

TEST_F(OciLifecycleTest, DeleteDoesNotWaitForTheHookOfAKilledCreate) {
  AddHook("createContainer", "exec sleep 1000");
  {
    const Process create(bundle().Oci({"create", bundle().id()}));
    ASSERT_TRUE(Appears("rootfs/hooks"));
  }
  EXPECT_THAT(Do({"delete", "--force"}), Succeeds());
  EXPECT_THAT(Leftovers(), IsEmpty());
}

TEST_F(OciLifecycleTest, TakesTheTimeNamespaceThatDockerAsksFor) {
  bundle().Append("/linux/namespaces", R"({"type": "time"})");
  EXPECT_THAT(Execute(bundle().Run("true")), Succeeds());
  bundle().Patch(R"({"linux": {"timeOffsets": {"monotonic": {"secs": 5}}}})");
  EXPECT_THAT(Execute(bundle().Run("true")), FailsWith("timeOffsets"));
}

TEST_F(OciLifecycleTest, PsListsTheGuestsProcessesAlone) {
  bundle().Patch(R"({"process": {"args": ["sleep", "1234"]}})");
  ASSERT_THAT(Create(), Succeeds());
  ASSERT_THAT(Do({"start"}), Succeeds());
  const std::string pids = Do({"ps", "--format", "json"}).output;
  EXPECT_EQ(JsonAt(pids, "/1"), "") << pids;
  const std::string command = Cat("/proc/", JsonAt(pids, "/0"), "/cmdline");
  EXPECT_TRUE(Eventually([&] { return ReadFile(command).starts_with("sleep"); }));
  EXPECT_THAT(Do({"ps"}, {"-eo", "pid,args"}),
              Prints(AllOf(HasSubstr("sleep 1234"), Not(HasSubstr("picket")))));
}

TEST_F(OciLifecycleTest, ItsPidsMountNamespaceHasTheRootAndNothingOfTheHost) {
  const std::string volume = bundle().folder().MakeDirectory("volume");
  bundle().folder().Write("volume/note", "in the volume\n");
  bundle().Append("/mounts", Cat(R"({"destination": "/data", "options": ["rbind"], "source": ")",
                                 volume, "\"}"));
  ASSERT_NO_FATAL_FAILURE(StartIdle());
  const auto exists = [&](const std::string& path) {
    return Execute(
        {{"python3", "-c",
          Cat("import ctypes, os\n", "assert ctypes.CDLL(None).setns(os.open('/proc/", Pid(),
              "/ns/mnt', os.O_RDONLY), 0) == 0\nprint(os.path.exists('", path, "'))")}});
  };
  EXPECT_THAT(exists("/up"), Prints("True\n"));
  EXPECT_THAT(exists("/data/note"), Prints("True\n"));
  EXPECT_THAT(exists(volume), Prints("False\n"));
}

TEST_F(OciLifecycleTest, RunsHooksInOrderWithTheState) {
  for (const char* kind : {"poststop", "poststart", "startContainer", "createContainer",
                           "createRuntime", "prestart"}) {
    AddHook(kind);
  }
  ASSERT_NO_FATAL_FAILURE(StartIdle());
  ASSERT_THAT(Do({"delete", "--force"}), Succeeds());
  const Scratch& folder = bundle().folder();
  EXPECT_EQ(folder.Read("rootfs/hooks"),
            "prestart\ncreateRuntime\ncreateContainer\nstartContainer\npoststart\npoststop\n");
  EXPECT_EQ(JsonAt(folder.Read("rootfs/prestart"), "/pid"), Cat(Pid()));
  EXPECT_EQ(JsonAt(folder.Read("rootfs/prestart"), "/status"), "creating");
  EXPECT_EQ(JsonAt(folder.Read("rootfs/startContainer"), "/status"), "created");
  EXPECT_EQ(JsonAt(folder.Read("rootfs/poststart"), "/status"), "running");
  EXPECT_EQ(JsonAt(folder.Read("rootfs/poststop"), "/id"), bundle().id());
}

TEST_F(OciLifecycleTest, AHookThatFailsOrHangsStopsIt) {
  for (const char* kind : {"prestart", "createContainer", "startContainer"}) {
    bundle().Patch(R"({"hooks": null})");
    AddHook(kind, "echo no luck >&2; exit 4");
    EXPECT_THAT(Execute(bundle().Run("touch /ran")), FailsWith("status 4: no luck")) << kind;
    bundle().Patch(R"({"hooks": null})");
    AddHook(kind, "exec sleep 1000", R"("timeout": 1, )");
    EXPECT_THAT(Execute(bundle().Run("touch /ran")), FailsWith("timeout")) << kind;
    EXPECT_THAT(Leftovers(), IsEmpty()) << kind;
  }
  EXPECT_FALSE(bundle().folder().Exists("rootfs/ran"));
  bundle().Patch(R"({"hooks": null})");
  AddHook("poststop", "exit 4");
  EXPECT_THAT(Execute(bundle().Run("echo ran")), Prints("ran\n"));
}

TEST_F(OciLifecycleTest, AMalformedBundleNamesItsFaultAndLeavesNothing) {
  const std::string good = bundle().folder().Read("config.json");
  bundle().folder().Write("rootfs/plain", "text\n");
  const std::vector<std::pair<std::string, std::string>> faults = {
      {R"({"process": {"args": []}})", "process.args"},
      {R"({"process": {"args": "sh"}})", "process.args"},
      {R"({"process": {"args": ["absent"]}})", "executable file not found in $PATH"},
      {R"({"process": {"args": ["/absent"]}})", "no such file or directory"},
      {R"({"process": {"args": ["/plain"]}})", "permission denied"},
      {R"({"process": {"args": ["/bin"]}})", "permission denied"},
      {R"({"process": {"terminal": true}})", "--console-socket"},
      {R"({"root": {"path": "absent"}})", "root.path"},
      {R"({"mounts": [{"destination": "/x", "type": "tmpfs", "options": ["size=huge"]}]})",
       "mounts[0]"},
      {R"({"linux": {"sysctl": {"net.ipv4.absent": "1"}}})", "linux.sysctl"},
      {R"({"linux": {"namespaces": [{"type": "pid"}, {"type": "mount"}, {"type": "ipc"},
          {"type": "uts"}, {"type": "network", "path": "/dev/null"}]}})",
       "linux.namespaces"},
  };
  for (const auto& [patch, cause] : faults) {
    bundle().folder().Write("config.json", good);
    bundle().Patch(patch);
    EXPECT_THAT(Do({"create", "--pid-file", "pid"}), FailsWith(cause)) << patch;
    EXPECT_THAT(Leftovers(), IsEmpty()) << patch;
    EXPECT_FALSE(bundle().folder().Exists("pid"));
  }
  bundle().folder().Write("config.json", good.substr(0, good.size() / 2));
  EXPECT_THAT(Do({"create"}), FailsWith("config.json"));
  bundle().folder().Write("config.json", good);
  EXPECT_THAT(Execute(bundle().Oci({"run", "../escape"})), FailsWith("invalid container id"));
  EXPECT_THAT(Do({"run"}), Succeeds());
  EXPECT_THAT(Leftovers(), IsEmpty());
}

TEST_F(OciLifecycleTest, ErrorsGoToTheEnginesLog) {
  bundle().AddFlags({"--log", "log.json", "--log-format", "json"});
  EXPECT_THAT(Do({"checkpoint"}), FailsWith("checkpoint"));
  const std::string line = bundle().folder().Read("log.json");
  EXPECT_EQ(JsonAt(line, "/level"), "error");
  EXPECT_THAT(JsonAt(line, "/msg"), HasSubstr("no command or global flag checkpoint"));
}

TEST_F(OciLifecycleTest, RefusesTheStateOfALaterRelease) {
  const std::string record = Cat("state/", bundle().id(), "/state.json");
  bundle().folder().Write(record, R"({"version": 2})");
  EXPECT_THAT(Do({"state"}), FailsWith("later release"));
  EXPECT_THAT(Do({"delete", "--force"}), FailsWith("later release"));
  // As this release writes it. Every later one must read it.
  bundle().folder().Write(record,
                          R"({"version":1,"bundle":"/b","rootfs":"/b/r","ociVersion":"1.0.2",
    "created":"2026-01-01T00:00:00.000000000Z","annotations":{},"startContainer":[],"poststart":[],
    "poststop":[{"path":"/bin/true","args":["true"],"env":[],"timeout":null}],"oomScoreAdj":null,
    "cgroup":"","auditLog":"","pid":1,"startTime":18446744073709551615})");
  EXPECT_EQ(bundle().State(), "stopped");
  EXPECT_EQ(bundle().State("bundle"), "/b");
}

// Each of Picket's processes in the family of `pid`, which is first.
std::vector<pid_t> Family(pid_t pid) {
  std::vector<pid_t> family = {pid};
  for (size_t i = 0; i < family.size(); ++i) {
    std::ifstream children(Cat("/proc/", family[i], "/task/", family[i], "/children"));
    for (pid_t child = 0; children >> child;) family.push_back(child);
  }
  return family;
}

TEST_F(OciLifecycleTest, ATermToAllItsProcessesLetsTheCommandFinish) {
  bundle().SetScript(
      "trap 'trap \"\" TERM; sleep 0.2; exit 3' TERM; touch /up; while :; do sleep 1 & wait || :; "
      "done");
  ASSERT_THAT(Create(), Succeeds());
  ASSERT_THAT(Do({"start"}), Succeeds());
  ASSERT_TRUE(Appears("rootfs/up"));
  ASSERT_THAT(Execute(bundle().Exec("true")), Succeeds());
  // As systemd stops a scope.
  for (const pid_t pid : Family(Pid())) kill(pid, SIGTERM);
  EXPECT_EQ(Reap(Pid()), 3);
}

TEST_F(OciLifecycleTest, TwoHundredCyclesWithKillsLeaveNothing) {
  bundle().Patch(R"({"process": {"args": ["sleep", "1000"]}})");
  std::mt19937 random(1);
  const auto cut_short = [&](Words arguments, int within_microseconds) {
    arguments.push_back(bundle().id());
    const Process command(bundle().Oci(arguments));
    std::this_thread::sleep_for(std::chrono::microseconds(random() % within_microseconds));
    command.Signal(SIGKILL);
  };
  for (int cycle = 0; cycle < 200; ++cycle) {
    if (cycle % 4 == 0) {
      cut_short({"create"}, 30'000);
    } else {
      ASSERT_THAT(Create(), Succeeds()) << cycle;
      if (cycle % 8 > 2) {
        ASSERT_THAT(Do({"start"}), Succeeds()) << cycle;
      }
    }
    if (cycle % 4 == 1) cut_short({"delete", "--force"}, 10'000);
    if (cycle % 4 == 2) {
      // The monitor, the gate, the sentry, process 1 or the spawner: each takes all with it.
      const std::vector<pid_t> family = Family(Pid());
      kill(family[random() % family.size()], SIGKILL);
      EXPECT_NE(Reap(Pid()), 0) << cycle;
    }
    ASSERT_THAT(Do({"delete", "--force"}), Succeeds()) << cycle;
    if (cycle % 20 == 19) {
      ASSERT_THAT(Leftovers(), IsEmpty()) << cycle;
    }
  }
}

}  // namespace
}  // namespace picket::test
