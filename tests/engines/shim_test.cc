// What is particular to containerd-shim-picket-v1. The tests of every engine cover the rest.
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "absl/strings/str_split.h"
#include "base/strings.h"
#include "runsc-shim/shim/host.h"
#include "runsc-shim/shim/task.pb.h"
#include "runsc-shim/shim/ttrpc.h"
#include "tests/engines/engine.h"
#include "tests/support/must.h"

namespace picket::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kBundles = "/run/containerd/io.containerd.runtime.v2.task/default/";
constexpr const char* kSandboxId = "io.kubernetes.cri.sandbox-id=";

Command Ctr(const Words& arguments) { return Client(Engine::kShim, arguments); }
bool Exists(const std::string& path) { return std::filesystem::exists(path); }
bool HasGone(pid_t pid) { return !Exists(Cat("/proc/", pid)); }

std::string SocketOf(const std::string& name) {
  return ReadFile(Cat(kBundles, name, "/address")).substr(std::string_view("unix://").size());
}

pid_t TaskPid(const std::string& name) {
  return std::stoi(ReadFile(Cat(kBundles, name, "/init.pid")));
}

pid_t ShimPid(const std::string& name) {
  const std::string status = ReadFile(Cat("/proc/", TaskPid(name), "/status"));
  return std::stoi(status.substr(status.find("PPid:") + 5));
}

bool IsMounted(const std::string& name) {
  return ReadFile("/proc/self/mounts").find(Cat(kBundles, name, "/")) != std::string::npos;
}

// `ctr events`, once it is known to be listening.
class Events {
 public:
  Events() {
    Process poke({Shell("while :; do ctr namespaces label default poke=$((i += 1)); done")});
    EXPECT_TRUE(process_.Await("/namespaces/update"));
  }

  // The task's topics, each with its exit status if that is not 0. Waits for its deletion.
  Words Of(const std::string& name) {
    const std::string id = Cat("{\"container_id\":\"", name, "\"");
    EXPECT_TRUE(process_.Await("/tasks/delete " + id) && process_.Await("\n"));
    Words topics;
    for (const std::string& line : Words(absl::StrSplit(process_.so_far().output, '\n'))) {
      const size_t topic = line.find("/tasks/");
      const size_t body = line.find(id);
      if (topic == std::string::npos || body == std::string::npos) continue;
      const int status = nlohmann::json::parse(line.substr(body)).value("exit_status", 0);
      topics.push_back(
          Cat(line.substr(topic + 7, body - topic - 8), status == 0 ? "" : Cat(" ", status)));
    }
    return topics;
  }

 private:
  Process process_{Ctr({"events"})};
};

class ShimTest : public EngineTest {
 protected:
  void SetUp() override {
    EngineTest::SetUp();
    if (RuntimeIsRunc()) GTEST_SKIP() << "these are of Picket's shim";
  }

  void TearDown() override {
    for (const std::string& name : names_) {
      Ask({"tasks", "delete", "--force", name});
      Ask({"containers", "delete", name});
    }
  }

  // Starts a container with no client attached, and returns its name.
  std::string Detached(const Words& options, const Words& argv) {
    EXPECT_THAT(TryDetached(options, argv), Succeeds());
    return names_.back();
  }

  Outcome TryDetached(const Words& options, const Words& argv) {
    static int count = 0;
    names_.push_back(Cat("detached-", ++count));
    Words words = {"run", "--detach", "--runtime", "io.containerd.picket.v1"};
    for (const Words& more : {options, {std::string(kBusyBox), names_.back()}, argv}) {
      words.insert(words.end(), more.begin(), more.end());
    }
    return Ask(words);
  }

  static bool Reaches(const std::string& name, const std::string& state) {
    return Eventually([&] {
      return testing::Value(Ask({"tasks", "list"}).output,
                            testing::ContainsRegex(Cat(name, " +[0-9]+ +", state)));
    });
  }

  const std::string& last_name() const { return names_.back(); }
  const Scratch& files() const { return files_; }

 private:
  Scratch files_;
  Words names_;
};
PICKET_INSTANTIATE(ShimTest, std::vector{Engine::kShim});

TEST_P(ShimTest, EventsComeInOrder) {
  Events events;
  const Container container(engine(), {Idle()});
  PICKET_AWAIT(container.client(), "ready");
  EXPECT_EQ(Execute(container.Exec({Shell("exit 3")})).exit_code, 3);
  EXPECT_THAT(container.Pause(), Succeeds());
  EXPECT_THAT(Execute(container.Exec({{"true"}})), FailsWith("the container is paused"));
  EXPECT_THAT(container.Resume(), Succeeds());
  Process exec(container.Exec({Shell("echo here; exec sleep 1000")}));
  PICKET_AWAIT(exec, "here");
  EXPECT_THAT(container.Kill("KILL"), Succeeds());
  EXPECT_EQ(exec.Finish().exit_code, 137);
  EXPECT_EQ(container.client().Finish().exit_code, 137);
  EXPECT_THAT(
      events.Of(container.name()),
      ElementsAre("create", "start", "exec-added", "exec-started", "exit 3", "paused", "resumed",
                  "exec-added", "exec-started", "exit 137", "exit 137", "delete 137"));
}

TEST_P(ShimTest, ALackOfMemoryIsReportedBeforeTheExit) {
  Events events;
  const Container container(
      engine(),
      {.argv = {"dd", "if=/dev/zero", "of=/dev/null", "bs=256M", "count=1"}, .memory = 64 << 20});
  EXPECT_EQ(container.client().Finish().exit_code, 137);
  Words topics = events.Of(container.name());
  topics.erase(std::unique(topics.begin(), topics.end()), topics.end());
  EXPECT_THAT(topics, ElementsAre("create", "start", "oom", "exit 137", "delete 137"));
}

TEST_P(ShimTest, ContainersOutliveContainerd) {
  const Words wait = Shell("until [ -e /v/go ]; do sleep 0.05; done; echo late; exit 5");
  const std::string ending =
      Detached({"--mount", Cat("type=bind,src=", files().path(), ",dst=/v,options=rbind"),
                "--log-uri", "file://" + files().Path("log")},
               wait);
  const std::string lasting = Detached({}, Idle());

  const pid_t containerd = std::stoi(ReadFile("/run/engine/containerd.pid"));
  ASSERT_EQ(kill(containerd, SIGKILL), 0);
  EXPECT_TRUE(Eventually([&] { return HasGone(containerd); }));
  files().Write("go", "");
  EXPECT_TRUE(Eventually([&] { return HasGone(TaskPid(ending)); }));
  ASSERT_THAT(Execute({{"start-daemon", "containerd"}}), Succeeds());

  EXPECT_THAT(Ask({"tasks", "exec", "--exec-id", "e", lasting, "echo", "hi"}), Prints("hi\n"));
  EXPECT_TRUE(Reaches(ending, "STOPPED"));
  EXPECT_THAT(Ask({"tasks", "delete", ending}).errors, HasSubstr("exit code 5"));
  EXPECT_EQ(files().Read("log"), "late\n");
}

TEST_P(ShimTest, AKilledShimLeavesNothing) {
  Events events;
  const std::string name = Detached({}, Idle());
  const std::string socket = SocketOf(name);
  const pid_t task = TaskPid(name);
  const std::string cgroups = Cat("find /sys/fs/cgroup -name ", name);
  EXPECT_TRUE(IsMounted(name));
  EXPECT_THAT(Execute({Shell(cgroups)}), Prints(HasSubstr(name)));
  EXPECT_THAT(Execute({{"ls", "/run/containerd/picket/default"}}), Prints(HasSubstr(name)));

  ASSERT_EQ(kill(ShimPid(name), SIGKILL), 0);
  // Its first events may have died with it.
  EXPECT_THAT(events.Of(name), testing::IsSupersetOf({"exit 137", "delete 137"}));
  EXPECT_TRUE(Eventually([&] { return HasGone(task); }));
  EXPECT_FALSE(IsMounted(name));
  EXPECT_FALSE(Exists(socket));
  EXPECT_THAT(Execute({Shell(cgroups)}), Prints(""));
  EXPECT_THAT(Execute({{"ls", "/run/containerd/picket/default"}}), Prints(Not(HasSubstr(name))));
}

TEST_P(ShimTest, ASandboxsOwnFailureIsInContainerdsLog) {
  const std::string name = Detached({}, Idle());
  const Outcome gate = Execute({{"pgrep", "--parent", Cat(TaskPid(name)), "picket-gate"}});
  ASSERT_THAT(gate, Succeeds());
  ASSERT_EQ(kill(std::stoi(gate.output), SIGKILL), 0);
  EXPECT_TRUE(Eventually([&] {
    return testing::Value(ReadFile("/run/engine/containerd.log"),
                          testing::ContainsRegex(Cat("picket: ", name, ": [^\n]*gate")));
  }));
}

TEST_P(ShimTest, ExecsLeaveNothingInTheShim) {
  const std::string name = Detached({}, Idle());
  const Command holdings = {
      Shell(Cat("cd /proc/", ShimPid(name), "; ls -l fd | grep -vc socket; ls ", kBundles, name))};
  const std::string before = Execute(holdings).output;
  const std::string exec = Cat("ctr tasks exec --exec-id e{} ", name, " echo {}");
  EXPECT_THAT(Execute({Shell(Cat("seq 24 | xargs -P 8 -I {} ", exec, " | sort -n"))}),
              Prints(Execute({{"seq", "24"}}).output));
  EXPECT_TRUE(Eventually([&] { return Execute(holdings).output == before; }));
}

TEST_P(ShimTest, APodHasOneShimWhichGoesWithItsLastContainer) {
  const std::string first = Detached({}, Idle());
  const std::string second = Detached({"--annotation", kSandboxId + first}, Idle());
  const std::string stranger = Detached({"--annotation", Cat(kSandboxId, "another")}, Idle());
  const pid_t shim = ShimPid(first);
  const std::string socket = SocketOf(first);
  EXPECT_EQ(ShimPid(second), shim);
  EXPECT_NE(ShimPid(stranger), shim);
  struct stat info {};
  ASSERT_EQ(stat(socket.c_str(), &info), 0);
  EXPECT_EQ(info.st_mode, S_IFSOCK | 0600);

  Ask({"tasks", "delete", "--force", first});
  EXPECT_FALSE(IsMounted(first));
  EXPECT_THAT(Ask({"tasks", "exec", "--exec-id", "e", second, "echo", "hi"}), Prints("hi\n"));
  Ask({"tasks", "delete", "--force", second});
  EXPECT_TRUE(Eventually([&] { return HasGone(shim); }));
  EXPECT_FALSE(Exists(socket));
}

TEST_P(ShimTest, AFailedCreateLeavesNothing) {
  EXPECT_THAT(TryDetached({}, {"missing"}), FailsWith("executable file not found"));
  EXPECT_FALSE(IsMounted(last_name()));
  EXPECT_THAT(TryDetached({"--log-uri", "other:///a"}, {"true"}), FailsWith("other://"));
  EXPECT_FALSE(IsMounted(last_name()));
  EXPECT_TRUE(Eventually([] { return std::filesystem::is_empty("/run/containerd/s"); }));
}

TEST_P(ShimTest, ALoggerGetsBothStreams) {
  const std::string logger = files().Write("logger", R"(#!/bin/sh
exec 5>&- >"$2.partial"
echo "$CONTAINER_NAMESPACE $CONTAINER_ID $1"
/bin/cat <&3
/bin/cat <&4
/bin/mv "$2.partial" "$2"
)",
                                           0755);
  const std::string name =
      Detached({"--log-uri", Cat("binary://", logger, "?to=", files().Path("a%20log"))},
               Shell("echo errors >&2; echo output"));
  EXPECT_TRUE(Reaches(name, "STOPPED"));
  ASSERT_TRUE(Eventually([&] { return files().Exists("a log"); }));
  EXPECT_EQ(files().Read("a log"), Cat("default ", name, " to\noutput\nerrors\n"));
}

TEST_P(ShimTest, AFileHasAllOutputOnceTheTaskHasStopped) {
  files().Write("log", "before\n");
  const std::string name =
      Detached({"--log-uri", "file://" + files().Path("log")}, {"seq", "100000"});
  EXPECT_TRUE(Reaches(name, "STOPPED"));
  EXPECT_TRUE(files().Read("log") == "before\n" + Execute({{"seq", "100000"}}).output);
}

TEST_P(ShimTest, ATerminalLosesNoOutput) {
  const Outcome outcome = Contain({.argv = {"seq", "20000"}, .terminal = WindowSize{}});
  EXPECT_EQ(outcome.exit_code, 0);
  EXPECT_EQ(std::ranges::count(outcome.output, '\n'), 20000);
}

TEST_P(ShimTest, OutputThatNobodyReadsDoesNotHideTheExit) {
  // More than the FIFO holds, and less than it and the pipe do.
  EXPECT_TRUE(Reaches(Detached({}, {"head", "-c", "100000", "/dev/zero"}), "STOPPED"));
}

TEST_P(ShimTest, MetricsAreThoseOfTheContainersCgroup) {
  const Container container(engine(), {.argv = Idle(), .memory = 200 << 20, .pids = 50});
  PICKET_AWAIT(container.client(), "ready");
  const auto metrics =
      nlohmann::json::parse(Ask({"tasks", "metrics", "--format", "json", container.name()}).output);
  const auto& memory = metrics.at("memory");
  const bool v1 = memory.at("usage").is_object();
  EXPECT_EQ(v1 ? memory.at("usage").at("limit") : memory.at("usage_limit"), 200 << 20);
  EXPECT_GT(memory.at(v1 ? "total_pg_fault" : "pgfault"), 0);
  EXPECT_GT(v1 ? metrics.at("cpu").at("usage").at("total") : metrics.at("cpu").at("usage_usec"), 0);
  EXPECT_GE(metrics.at("pids").at("current"), 2);
  EXPECT_GE(metrics.at("pids").at("limit"), 50);
}

TEST_P(ShimTest, TakesOptionsFromAFile) {
  const auto with = [&](const std::string& text) {
    return Words{"--runtime-config-path", files().Write("options.toml", text)};
  };
  const std::string name = Detached(with(Cat("Root = '", files().Path("root"), "'")), Idle());
  EXPECT_TRUE(files().Exists("root/default/" + name));
  EXPECT_THAT(TryDetached(with("Rot = 1"), Idle()), FailsWith("unknown runtime option Rot"));
  EXPECT_THAT(TryDetached(with("Platform = 'ptrace'"), Idle()), Succeeds());
  EXPECT_THAT(TryDetached(with("Platform = 'other'"), Idle()), FailsWith("--platform"));
}

TEST_P(ShimTest, OptionsChooseAPolicy) {
  files().Write("policies/closed.yaml", "network: {default: deny}");
  const auto with = [&](const std::string& policy) {
    const std::string text = Cat("Policy = '", policy, "'\nPolicyDir = '", files().Path("policies"),
                                 "'\nAuditDir = '", files().Path("logs"), "'");
    return Words{"--runtime-config-path", files().Write("options.toml", text)};
  };
  EXPECT_THAT(TryDetached(with("missing"), {"true"}), FailsWith("missing"));
  EXPECT_TRUE(Reaches(Detached(with("closed"), {"nc", "127.0.0.1", "80"}), "STOPPED"));
  EXPECT_THAT(Execute({{"grep", "-r", "deny", files().Path("logs")}}),
              Prints(HasSubstr("127.0.0.1")));
}

// What ctr has no command for, under the service's name in containerd 2.
TEST_P(ShimTest, AnswersCallsOfItsOwnSocket) {
  const std::string name = Detached({}, Idle());
  const OwnedFd socket = Must(shim::Dial(SocketOf(name), absl::Seconds(60)), "dial");
  const auto call = [&](const char* method, const std::string& payload) {
    return Must(shim::CallPeer(socket.get(), 1, {"containerd.task.v3.Task", method, payload}),
                method);
  };
  shim::api::KillRequest kill;
  kill.set_id(name);
  const std::string target = kill.SerializeAsString();
  kill.set_signal(1000);
  EXPECT_TRUE(absl::IsInvalidArgument(call("Kill", kill.SerializeAsString()).status()));
  EXPECT_TRUE(absl::IsInvalidArgument(call("State", "\xff").status()));
  EXPECT_TRUE(absl::IsInvalidArgument(call("Create", "").status()));
  EXPECT_TRUE(absl::IsAlreadyExists(call("Create", target).status()));
  EXPECT_TRUE(absl::IsNotFound(call("State", "").status()));
  EXPECT_TRUE(absl::IsUnimplemented(call("Migrate", target).status()));
  EXPECT_TRUE(absl::IsFailedPrecondition(call("Start", target).status()));
  EXPECT_TRUE(absl::IsFailedPrecondition(call("Delete", target).status()));
  EXPECT_TRUE(call("Shutdown", target).ok());  // It has a container, so it stays.

  shim::api::UpdateRequest update;
  update.set_id(name);
  update.mutable_resources()->set_value(R"({"memory": {"limit": 314572800}})");
  EXPECT_EQ(call("Update", update.SerializeAsString()).status(), absl::OkStatus());
  EXPECT_THAT(Ask({"tasks", "metrics", name}), Prints(HasSubstr("314572800")));
  EXPECT_THAT(Ask({"tasks", "ps", name}), Prints(testing::ContainsRegex("\n[0-9]+ ")));
}

TEST_P(ShimTest, ABindServesAsTheRoot) {
  const std::string name = Detached({"--snapshotter", "native"}, Idle());
  EXPECT_TRUE(IsMounted(name));
  EXPECT_THAT(Ask({"tasks", "exec", "--exec-id", "e", name, "touch", "/made"}), Succeeds());
  EXPECT_TRUE(Exists(Cat(kBundles, name, "/rootfs/made")));
  Ask({"tasks", "delete", "--force", name});
  EXPECT_FALSE(IsMounted(name));
}

TEST_P(ShimTest, RefusesWhatItCannotDo) {
  const std::string name = Detached({}, Idle());
  EXPECT_THAT(Ask({"tasks", "checkpoint", name}), FailsWith("cannot checkpoint"));
  EXPECT_THAT(Ask({"tasks", "resume", name}), FailsWith("the container is running"));
  EXPECT_THAT(Ask({"tasks", "exec", "--exec-id", "e", name, "missing"}),
              FailsWith("executable file not found"));
  EXPECT_THAT(Ask({"tasks", "exec", "--exec-id", "e", name, "true"}), Succeeds());
}

TEST_P(ShimTest, DescribesItself) {
  EXPECT_THAT(Execute({{"containerd-shim-picket-v1", "-v"}}), Prints(HasSubstr("picket-v1 ")));
  EXPECT_THAT(Execute({{"containerd-shim-picket-v1", "-info"}}),
              Prints(AllOf(HasSubstr("io.containerd.picket.v1"), HasSubstr("ociVersionMin"))));
  EXPECT_THAT(Execute({{"containerd-shim-picket-v1", "start"}}), FailsWith("-namespace"));
}

}  // namespace
}  // namespace picket::test
