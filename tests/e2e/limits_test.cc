// `picket run --memory --cpus --pids`: what is enforced, what the guest sees, and what is left.

#include <sched.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "base/strings.h"
#include "tests/support/cgroups.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// Prints how many processes it came to have, itself included.
Words CountProcesses() {
  return {"python3", "-ISc", R"(
import os, resource, signal
hard = resource.getrlimit(resource.RLIMIT_NPROC)[1]
resource.setrlimit(resource.RLIMIT_NPROC, (hard, hard))
count = 1
try:
    while count < 60:
        if os.fork() == 0:
            signal.pause()
        count += 1
except BlockingIOError:
    pass
print(count))"};
}

Words Allocate(const std::string& size) {
  return {"dd", "if=/dev/zero", "of=/dev/null", "bs=" + size, "count=1", "status=none"};
}

bool HasTwoCpus() {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof cpus, &cpus) == 0 && CPU_COUNT(&cpus) > 1;
}

using PlainLimitsTest = VariantTest;
PICKET_INSTANTIATE(PlainLimitsTest, EachStarter());

TEST_P(PlainLimitsTest, PidsIsExactAndNeedsNoCgroup) {
  EXPECT_THAT(Execute(bed().Sandboxed(CountProcesses(), {"--pids", "10"})), Prints("10\n"));
  EXPECT_THAT(Execute(bed().Sandboxed(CountProcesses(), {"--pids", "1"})), Prints("1\n"));
  EXPECT_THAT(Execute(bed().Sandboxed(CountProcesses())), Prints("60\n"));
  EXPECT_THAT(Execute(bed().Sandboxed({"prlimit", "--nproc=100", "true"}, {"--pids", "10"})),
              FailsWith("Operation not permitted"));
  EXPECT_THAT(Execute(bed().Sandboxed({"cat", "/sys/fs/cgroup/pids.max"}, {"--pids", "10"})),
              Prints("10\n"));
}

TEST_P(PlainLimitsTest, TheLowerOfPolicyAndOptionHolds) {
  const std::string policy = bed().outside().Write("p.yaml", "limits: {pids: 7, timeout: 1h}");
  const auto count = [&](const char* pids) {
    return Execute(bed().Sandboxed(CountProcesses(), {"--policy", policy, "--pids", pids}));
  };
  EXPECT_THAT(count("5"), Prints("5\n"));
  EXPECT_THAT(count("9"), Prints("7\n"));

  bed().outside().Write("p.yaml", "limits: {timeout: 200ms}");
  const Outcome slow = Execute(bed().Sandboxed({"sleep", "1000"}, {"--policy", policy}));
  EXPECT_EQ(slow.exit_code, 124);
  EXPECT_THAT(slow.errors, HasSubstr("timed out after 200ms"));
}

TEST_P(PlainLimitsTest, WithoutLimitsTheMachineIsTheHosts) {
  const Words script = Shell("nproc; grep MemTotal /proc/meminfo; grep -c ^cpu /proc/stat");
  EXPECT_THAT(Execute(bed().Sandboxed(script)), Prints(Execute(bed().Native(script)).output));
  EXPECT_THAT(Execute(bed().Sandboxed({"ls", "/sys/fs/cgroup"})), Prints(""));
}

TEST(NoCgroupLimitsTest, MemoryAndCpusAreRefusedWithTheRemedy) {
  if (geteuid() != 0) GTEST_SKIP() << "This user may have a cgroup.";
  const Testbed bed;
  for (const auto& [name, value] : {std::pair{"memory", "64M"}, {"cpus", "1"}}) {
    const Outcome outcome = Execute(bed.Sandboxed({"echo", "ran"}, {Cat("--", name), value}));
    EXPECT_EQ(outcome.exit_code, 125);
    EXPECT_EQ(outcome.output, "");
    EXPECT_THAT(outcome.errors, AllOf(HasSubstr(Cat("cannot limit ", name)), HasSubstr("as root")));
  }
  EXPECT_THAT(Execute(bed.Picket({"ls", "--json"})), Prints("[]\n"));
  EXPECT_THAT(Execute(bed.Picket({"doctor"})),
              Prints(testing::ContainsRegex("warning +cgroup .*\n +remedy: ")));
}

class CgroupLimitsTest : public VariantTest {
 protected:
  void SetUp() override {
    if (const auto obstacle = CgroupObstacle()) GTEST_SKIP() << *obstacle;
    VariantTest::SetUp();
    cgroup_.emplace(GetParam().User().value_or(0));
  }

  void TearDown() override {
    if (cgroup_) {
      EXPECT_THAT(cgroup_->Children(), IsEmpty());
    }
  }

  Command Limited(const Words& argv, const Words& options) const {
    return cgroup_->Within(bed().Sandboxed(argv, options));
  }

  std::optional<DelegatedCgroup> cgroup_;
};
PICKET_INSTANTIATE(CgroupLimitsTest, EachStarter());

TEST_P(CgroupLimitsTest, MemoryEndsAHogAndSaysSo) {
  const Outcome hog = Execute(Limited(Allocate("100M"), {"--memory", "64MB"}));
  EXPECT_EQ(hog.exit_code, 128 + SIGKILL);
  EXPECT_THAT(hog.errors, HasSubstr("killed: the sandbox reached its memory limit of 64 MiB"));

  const Outcome modest = Execute(Limited(Allocate("20M"), {"--memory", "64MB"}));
  EXPECT_THAT(modest, Succeeds());
  EXPECT_EQ(modest.errors, "");
}

TEST_P(CgroupLimitsTest, MemoryCountsFilesInMemory) {
  const Outcome outcome = Execute(Limited(
      {"dd", "if=/dev/zero", "of=/dev/shm/big", "bs=1M", "count=100"}, {"--memory", "48M"}));
  EXPECT_EQ(outcome.exit_code, 128 + SIGKILL);
  EXPECT_THAT(outcome.errors, HasSubstr("memory limit of 48 MiB"));
}

// Each is smaller than the sentry, and larger than the shell.
TEST_P(CgroupLimitsTest, GuestsAreKilledBeforeTheSentry) {
  const Words crowd = Shell(R"(
    mkfifo /tmp/fifo
    exec 3<>/tmp/fifo
    while :; do
      busybox dd if=/dev/zero of=/tmp/fifo bs=2M count=1 &
      busybox sleep 0.01 || true
      while read -r name count; do
        if [ $name = oom_kill ] && [ $count -gt 0 ]; then echo alive; exit; fi
      done </sys/fs/cgroup/memory.events
    done)");
  const Outcome outcome = Execute(Limited(crowd, {"--memory", "48M"}));
  EXPECT_THAT(outcome.errors, HasSubstr("memory limit of 48 MiB, and "));
  EXPECT_THAT(outcome, Prints("alive\n"));
}

TEST_P(CgroupLimitsTest, CpusThrottles) {
  const Words spin = Shell(R"(
    cat /sys/fs/cgroup/cpu.max
    until grep -q '^nr_throttled [1-9]' /sys/fs/cgroup/cpu.stat; do :; done)");
  EXPECT_THAT(Execute(Limited(spin, {"--cpus", "0.1"})), Prints("10000 100000\n"));
}

TEST_P(CgroupLimitsTest, TheGuestSeesItsLimitsAndNothingOfTheHosts) {
  const Words look = Shell(R"(
    awk '/^(MemTotal|SwapTotal)/ {print $2}' /proc/meminfo
    getconf _PHYS_PAGES
    nproc; getconf _NPROCESSORS_ONLN
    grep -c ^processor /proc/cpuinfo; grep -c '^cpu[0-9]' /proc/stat
    cat /proc/self/cgroup
    findmnt -no FSTYPE,FSROOT /sys/fs/cgroup; stat -fc %T /sys/fs/cgroup
    cd /sys/fs/cgroup
    cat memory.max cpu.max pids.max
    test $(cat memory.current) -gt 0
    if grep -r picket-run . /proc/self/mountinfo /proc/mounts; then exit 1; fi
    ! echo max >memory.max)");
  const Words options = {"--memory", "0.25GiB", "--cpus", "0.9", "--pids", "64", "--user", "0"};
  EXPECT_THAT(Execute(Limited(look, options)),
              Prints("262144\n0\n65536\n1\n1\n1\n1\n0::/\ncgroup2 /\ncgroup2fs\n"
                     "268435456\n90000 100000\n64\n"));
}

TEST_P(CgroupLimitsTest, AQuotaIsRoundedUpToWholeCpus) {
  if (!HasTwoCpus()) GTEST_SKIP() << "There is one CPU.";
  EXPECT_THAT(Execute(Limited({"nproc"}, {"--cpus", "1.5"})), Prints("2\n"));
}

TEST_P(CgroupLimitsTest, NodeAndPythonFindThem) {
  // Before 1.45, libuv finds no limit in a cgroup v2, and Node's constrainedMemory() has no answer.
  const Outcome libuv = Execute(bed().Native({"node", "-p", "process.versions.uv.split('.')[1]"}));
  const std::string constrained = std::stoi(libuv.output) < 45 ? "" : "536870912";
  EXPECT_THAT(Execute(Limited(Shell(R"(
    node -p 'const os = require("os"); [os.totalmem(), process.constrainedMemory(), os.cpus().length] + ""'
    python3 -ISc 'import os; print(os.cpu_count(), len(os.sched_getaffinity(0)))')"),
                              {"--memory", "512M", "--cpus", "1"})),
              Prints(Cat("536870912,", constrained, ",1\n1 1\n")));
}

TEST_P(CgroupLimitsTest, TheCgroupOfAKilledRunGoesLater) {
  std::string path;
  {
    Process run(Limited(Shell("echo ready; exec sleep 1000"), {"--memory", "64M"}));
    ASSERT_TRUE(run.Await("ready"));
    path = CgroupOf(Cat(run.pid()), "memory");
    ASSERT_THAT(path, HasSubstr("picket-run-"));
    // Not that of a run which is still going.
    ASSERT_THAT(Execute(Limited({"true"}, {"--memory", "64M"})), Succeeds());
    EXPECT_TRUE(std::filesystem::exists(path));
    run.Signal(SIGKILL);
    run.Finish();
  }
  EXPECT_TRUE(Eventually([&] {
    EXPECT_THAT(Execute(Limited({"true"}, {"--memory", "64M"})), Succeeds());
    return !std::filesystem::exists(path);
  }));
}

TEST_P(CgroupLimitsTest, DoctorFindsTheCgroup) {
  EXPECT_THAT(Execute(cgroup_->Within(bed().Picket({"doctor"}))),
              Prints(testing::ContainsRegex("ok +cgroup +cgroup v[12]")));
}

// There the guest's user is the host's root, whom RLIMIT_NPROC does not bind.
TEST(RootLimitsTest, PidsHoldsInAUserNamespaceOfOneId) {
  if (const auto obstacle = CgroupObstacle()) GTEST_SKIP() << *obstacle;
  const Testbed bed({.starter = Starter::kRoot});
  Command command = bed.Sandboxed(CountProcesses(), {"--pids", "10"});
  command.argv.insert(command.argv.begin(), {"unshare", "--map-root-user"});
  const Outcome outcome = Execute(DelegatedCgroup(0).Within(command));
  ASSERT_THAT(outcome, Prints(Not(IsEmpty())));
  EXPECT_THAT(std::stoi(outcome.output), AllOf(testing::Ge(10), testing::Le(26)));
}

}  // namespace
}  // namespace picket::test
