// A container's cgroup, through `picket-oci`: made directly, and by systemd.

#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "base/strings.h"
#include "tests/support/bundle.h"
#include "tests/support/cgroups.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

using testing::HasSubstr;

// A subshell adds sleepers until it cannot, and dies. Prints how many tasks there were then.
constexpr const char* kCountTasks = R"(
  (for i in $(seq 40); do sleep 1000 >/dev/null 2>&1 & done) 2>/dev/null || :
  read -r count </sys/fs/cgroup/pids.current
  echo $((count + 1)))";

class OciLimitsTest : public BundleTest {
 protected:
  void SetUp() override {
    if (const auto obstacle = CgroupObstacle()) GTEST_SKIP() << *obstacle;
    BundleTest::SetUp();
  }

  void Limit(const std::string& resources) {
    bundle().Patch(Cat(R"({"linux": {"resources": )", resources, "}}"));
  }

  void Start(const std::string& script = "exec sleep 1000") {
    bundle().SetScript(script);
    ASSERT_THAT(bundle().Detached({"run", "--detach", bundle().id()}), Succeeds());
  }

  Outcome Update(const std::string& resources) {
    Command command = bundle().Oci({"update", "--resources", "-", bundle().id()});
    command.input = resources;
    return Execute(command);
  }

  std::string Directory(const std::string& controller) {
    return CgroupOf(bundle().State("pid"), controller);
  }

  // The host's file, by its name on v1 and on v2.
  std::string Setting(const std::string& v1, const std::string& v2) {
    const std::string& file = HostHasCgroupV2() ? v2 : v1;
    return ReadFile(Cat(Directory(file.substr(0, file.find('.'))), "/", file));
  }
};

TEST_F(OciLimitsTest, LimitsReachTheMonitorsCgroupWhichGoesWithIt) {
  Limit(R"({"memory": {"limit": 67108864, "reservation": 33554432, "swap": 0},
            "cpu": {"shares": 1024, "quota": 50000, "period": 50000, "burst": 1000, "cpus": "0"},
            "pids": {"limit": 2000}, "blockIO": {"weight": 0}})");
  ASSERT_NO_FATAL_FAILURE(Start());
  EXPECT_EQ(Setting("memory.limit_in_bytes", "memory.max"), "67108864\n");
  // On v1, the newest kernels take it and forget it.
  if (HostHasCgroupV2()) {
    EXPECT_EQ(Setting("", "memory.low"), "33554432\n");
  }
  EXPECT_EQ(Setting("cpu.cfs_burst_us", "cpu.max.burst"), "1000\n");
  EXPECT_EQ(Setting("cpuset.cpus", "cpuset.cpus"), "0\n");
  EXPECT_THAT(Execute(bundle().Exec("cd /sys/fs/cgroup; cat cpu.max cpu.weight pids.max; nproc")),
              Prints("50000 50000\n100\n2000\n1\n"));

  const std::string directory = Directory("memory");
  ASSERT_THAT(Execute(bundle().Oci({"delete", "--force", bundle().id()})), Succeeds());
  EXPECT_FALSE(std::filesystem::exists(directory));
}

TEST_F(OciLimitsTest, AHogIsKilledAndTheContainerGoesOn) {
  Limit(R"({"memory": {"limit": 50331648, "swap": 50331648}})");
  EXPECT_THAT(Execute(bundle().Run(R"(
    dd if=/dev/zero of=/dev/null bs=10M count=1
    dd if=/dev/zero of=/dev/null bs=100M count=1 || echo $?)")),
              Prints("137\n"));
  EXPECT_EQ(Execute(bundle().Run("exec dd if=/dev/zero of=/dev/null bs=100M count=1")).exit_code,
            137);
}

TEST_F(OciLimitsTest, PidsIsExact) {
  Limit(R"({"pids": {"limit": 10}})");
  bundle().Append("/process/rlimits", R"({"type": "RLIMIT_NPROC", "soft": 500, "hard": 500})");
  EXPECT_THAT(Execute(bundle().Run(kCountTasks)), Prints("10\n"));
}

TEST_F(OciLimitsTest, PidsFollowsUpdatesInRunningProcesses) {
  bundle().SetScript(Cat("echo ready; while read -r line; do ", kCountTasks, "; done"));
  Process run(bundle().Oci({"run", bundle().id()}));
  ASSERT_TRUE(run.Await("ready\n"));
  for (const char* limit : {"8", "20"}) {
    ASSERT_THAT(Execute(bundle().Oci({"update", "--pids-limit", limit, bundle().id()})),
                Succeeds());
    run.Send("\n");
    ASSERT_TRUE(run.Await(Cat(limit, "\n"))) << run.so_far();
  }
  ASSERT_THAT(Update(R"({"pids": {"limit": -1}})"), Succeeds());
  run.Send("\n");
  EXPECT_TRUE(run.Await("60\n")) << run.so_far();
}

TEST_F(OciLimitsTest, UpdatesGoInEitherDirectionAndShowAtOnce) {
  Limit(R"({"memory": {"limit": 67108864, "swap": 67108864}, "cpu": {"quota": 50000}})");
  ASSERT_NO_FATAL_FAILURE(Start());
  const Command look =
      bundle().Exec("awk '/MemTotal/ {print $2}' /proc/meminfo; cat /sys/fs/cgroup/cpu.max");
  ASSERT_THAT(Update(R"({"memory": {"limit": 268435456, "swap": 268435456},
                         "cpu": {"quota": 90000, "burst": 80000}})"),
              Succeeds());
  EXPECT_THAT(Execute(look), Prints("262144\n90000 100000\n"));
  ASSERT_THAT(Update(R"({"memory": {"limit": 33554432, "swap": 33554432},
                         "cpu": {"quota": 40000, "burst": 0}})"),
              Succeeds());
  EXPECT_THAT(Execute(look), Prints("32768\n40000 100000\n"));
  // What an update leaves out, or gives as 0, stays.
  ASSERT_THAT(Update(R"({"memory": {"limit": 0}, "cpu": {"period": 50000, "quota": 0}})"),
              Succeeds());
  EXPECT_THAT(Execute(look), Prints("32768\n40000 50000\n"));
  ASSERT_THAT(Execute(bundle().Oci({"update", "--memory=-1", "--cpu-quota=-1", bundle().id()})),
              Succeeds());
  EXPECT_THAT(Execute(bundle().Exec("cd /sys/fs/cgroup; cat memory.max cpu.max")),
              Prints("max\nmax 50000\n"));
  EXPECT_THAT(Update(R"({"cpu": {"period": 5}})"), FailsWith("linux.resources.cpu.period"));
}

TEST_F(OciLimitsTest, PauseFreezesEverythingAndDeleteStillWorks) {
  ASSERT_NO_FATAL_FAILURE(Start());
  const auto state = [this] { return Setting("freezer.state", "cgroup.events"); };
  const auto frozen = testing::ContainsRegex("FROZEN|frozen 1");
  ASSERT_THAT(Execute(bundle().Oci({"pause", bundle().id()})), Succeeds());
  EXPECT_THAT(state(), frozen);
  EXPECT_THAT(Update(R"({"pids": {"limit": 30}})"), Succeeds());
  ASSERT_THAT(Execute(bundle().Oci({"resume", bundle().id()})), Succeeds());
  EXPECT_THAT(state(), testing::Not(frozen));
  EXPECT_THAT(Execute(bundle().Exec("cat /sys/fs/cgroup/pids.max")), Prints("30\n"));

  const std::string directory = Directory("freezer");
  ASSERT_THAT(Execute(bundle().Oci({"pause", bundle().id()})), Succeeds());
  EXPECT_THAT(Execute(bundle().Oci({"delete", "--force", bundle().id()})), Succeeds());
  EXPECT_FALSE(std::filesystem::exists(directory));
}

TEST_F(OciLimitsTest, StatisticsCountWhatIsUsed) {
  Limit(R"({"memory": {"limit": 134217728}, "pids": {"limit": 50}})");
  ASSERT_NO_FATAL_FAILURE(Start());
  ASSERT_THAT(Execute(bundle().Exec("dd if=/dev/zero of=/dev/shm/file bs=1M count=20")),
              Succeeds());
  const Outcome stats = Execute(bundle().Oci({"events", "--stats", bundle().id()}));
  ASSERT_THAT(stats, Succeeds());
  const auto at = [&](const char* pointer) { return std::stoull(JsonAt(stats.output, pointer)); };
  EXPECT_EQ(at("/data/memory/usage/limit"), 134217728U);
  EXPECT_GT(at("/data/memory/usage/usage"), 20U << 20);
  EXPECT_GT(at("/data/cpu/usage/total"), 0U);
  EXPECT_GE(at("/data/pids/current"), 3U);
  EXPECT_EQ(at("/data/pids/limit"), 50U);
}

TEST_F(OciLimitsTest, ACgroupInUseIsLeftToItsContainer) {
  ASSERT_NO_FATAL_FAILURE(Start());
  TestBundle other;
  const std::string place =
      JsonAt(ReadFile(bundle().folder().Path("config.json")), "/linux/cgroupsPath");
  other.Patch(
      Cat(R"({"linux": {"cgroupsPath": ")", place.empty() ? bundle().id() : place, R"("}})"));
  EXPECT_THAT(Execute(other.Run("true")), FailsWith("is in use"));
  EXPECT_THAT(Execute(bundle().Exec("echo still")), Prints("still\n"));
}

TEST_F(OciLimitsTest, WhatTheHostLacksIsAnErrorThatLeavesNothing) {
  const std::string top = bundle().id() + "-top";
  bundle().Patch(Cat(R"({"linux": {"cgroupsPath": ")", top, R"(/leaf"}})"));
  Limit(R"({"hugepageLimits": [{"pageSize": "3MB", "limit": 0}]})");
  EXPECT_THAT(Execute(bundle().Run("true")), FailsWith("linux.resources.hugepageLimits"));
  const Command find = {.argv = {"find", "/sys/fs/cgroup", "-name", top}};
  EXPECT_EQ(Execute(find).output, "");
  Limit(R"({"hugepageLimits": null})");
  EXPECT_THAT(Execute(bundle().Run("true")), Succeeds());
  EXPECT_EQ(Execute(find).output, "");
}

TEST_F(OciLimitsTest, TheSentryCannotWriteTheFilesThatItReads) {
  ASSERT_NO_FATAL_FAILURE(Start());
  const Outcome outcome = Execute({.argv = Shell(Cat(R"(
    for pid in $(cat )",
                                                     Directory("memory"), R"(/cgroup.procs); do
      [ $(cat /proc/$pid/comm) = picket-sentry ] || continue
      for fd in /proc/$pid/fd/*; do
        case $(stat -Lfc %T $fd 2>&1) in cgroup*) ;; *) continue ;; esac
        if [ -w $fd ] || [ -d $fd ]; then echo open; else echo shut; fi
      done
    done | sort -u)"))});
  EXPECT_THAT(outcome, Prints("shut\n"));
}

class SystemdTest : public OciLimitsTest {
 protected:
  void SetUp() override {
    if (getenv("PICKET_TEST_OWNS_SYSTEMD") == nullptr) {
      GTEST_SKIP() << "It reloads systemd, so it runs only under scripts/test-qemu.";
    }
    OciLimitsTest::SetUp();
    bundle().AddFlags({"--systemd-cgroup"});
    bundle().Patch(
        Cat(R"({"linux": {"cgroupsPath": "picket-tests.slice:box:)", bundle().id(), R"("}})"));
  }

  std::string Unit() { return Cat("box-", bundle().id(), ".scope"); }
  std::string Property(const std::string& name) {
    return Execute({.argv = {"systemctl", "show", "--value", "-p", name, Unit()}}).output;
  }
};

TEST_F(SystemdTest, AContainerIsAScopeWhoseLimitsOutliveAReload) {
  Limit(R"({"memory": {"limit": 67108864, "swap": 67108864}, "pids": {"limit": 40},
            "cpu": {"quota": 40000, "period": 50000, "shares": 2048, "cpus": "0"}})");
  ASSERT_NO_FATAL_FAILURE(Start());
  const std::string directory = Directory("memory");
  EXPECT_THAT(directory, testing::EndsWith("/picket.slice/picket-tests.slice/" + Unit()));
  EXPECT_EQ(Property("Delegate"), "yes\n");
  ASSERT_THAT(
      Update(R"({"memory": {"limit": 134217728, "swap": 134217728}, "cpu": {"quota": 45000}})"),
      Succeeds());
  ASSERT_THAT(Execute({.argv = {"systemctl", "daemon-reload"}}), Succeeds());
  EXPECT_EQ(Property("CPUQuotaPerSecUSec"), "900ms\n");
  EXPECT_THAT(Execute(bundle().Exec("cd /sys/fs/cgroup; cat memory.max memory.swap.max pids.max "
                                    "cpu.max cpu.weight cpuset.cpus")),
              Prints("134217728\n0\n40\n45000 50000\n174\n0\n"));

  ASSERT_THAT(Execute(bundle().Oci({"pause", bundle().id()})), Succeeds());
  EXPECT_EQ(bundle().State(), "paused");
  ASSERT_THAT(Execute(bundle().Oci({"delete", "--force", bundle().id()})), Succeeds());
  EXPECT_EQ(Property("LoadState"), "not-found\n");
  EXPECT_FALSE(std::filesystem::exists(directory));
}

TEST_F(SystemdTest, ANameCanBeUsedAgainAtOnceEvenAfterAKill) {
  Limit(R"({"memory": {"limit": 50331648, "swap": 50331648}})");
  EXPECT_EQ(Execute(bundle().Run("exec dd if=/dev/zero of=/dev/null bs=100M count=1")).exit_code,
            137);
  EXPECT_THAT(Execute(bundle().Run("echo again")), Prints("again\n"));
  bundle().Patch(R"({"linux": {"cgroupsPath": "/a/path"}})");
  EXPECT_THAT(Execute(bundle().Run("true")), FailsWith("SLICE:PREFIX:NAME"));
}

TEST_F(SystemdTest, AUsersRunGetsAScopeFromTheirOwnManager) {
  if (!HostHasCgroupV2()) GTEST_SKIP() << "On cgroup v1, systemd gives a user no controller.";
  ASSERT_THAT(Execute({.argv = {"systemctl", "start", Cat("user@", kNobody)}}), Succeeds());
  const Testbed bed;
  Command command = bed.Sandboxed(Shell("cat /sys/fs/cgroup/cpu.max; read -r line; exec dd "
                                        "if=/dev/zero of=/dev/null bs=100M count=1"),
                                  {"--memory", "64M", "--cpus", "0.9"});
  command.environment["XDG_RUNTIME_DIR"] = Cat("/run/user/", kNobody);
  Process run(command);
  ASSERT_TRUE(run.Await("90000 100000\n")) << run.Finish();
  const std::string directory = CgroupOf(Cat(run.pid()), "memory");
  EXPECT_THAT(directory, HasSubstr(Cat("/user@", kNobody, ".service/")));
  run.Send("\n");
  EXPECT_THAT(run.Finish(), FailsWith("memory limit of 64 MiB"));
  EXPECT_TRUE(Eventually([&] { return !std::filesystem::exists(directory); }));
  EXPECT_THAT(Execute({.argv = {"systemctl", "stop", Cat("user@", kNobody)}}), Succeeds());
}

}  // namespace
}  // namespace picket::test
