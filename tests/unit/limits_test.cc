// Limits from their text to the writes that enforce them, for hosts other than this one too.

#include "policy/limits.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/number_list.h"
#include "base/strings.h"
#include "policy/reader.h"
#include "runsc-shim/resources.h"
#include "sandbox/cgroup/systemd.h"
#include "tests/support/scratch.h"

namespace picket::sandbox {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

std::vector<CgroupDirectory> V1() {
  return {{{false, "memory,cpu,cpuset,blkio,pids,hugetlb,net_cls,net_prio,rdma"}}};
}

std::vector<CgroupDirectory> V2(const std::string& path = "/nonexistent") {
  return {{{true, "memory,cpu,cpuset,io,pids,hugetlb,rdma"}, "", path}};
}

// "FILE=VALUE" for each write, or else the error.
std::vector<std::string> Writes(const std::vector<CgroupDirectory>& host, const std::string& json) {
  const absl::StatusOr<Resources> resources = oci::ReadResources(json, "limits.json");
  if (!resources.ok()) return {Cat(resources.status().message())};
  const absl::StatusOr<std::vector<Setting>> settings = PlanSettings(*resources, host);
  if (!settings.ok()) return {Cat(settings.status().message())};
  std::vector<std::string> writes;
  for (const Setting& setting : *settings) writes.push_back(Cat(setting.file, "=", setting.value));
  return writes;
}

constexpr const char* kCommon = R"({
  "memory": {"limit": 1000, "swap": 1500, "reservation": 500},
  "cpu": {"shares": 1024, "quota": 5000, "period": 20000, "burst": 100, "idle": 0, "cpus": "0-1", "mems": "0"},
  "pids": {"limit": 10},
  "blockIO": {"weight": 500, "weightDevice": [{"major": 8, "minor": 0, "weight": 20}],
              "throttleReadBpsDevice": [{"major": 8, "minor": 0, "rate": 600}],
              "throttleWriteIOPSDevice": [{"major": 8, "minor": 16, "rate": 0}]},
  "hugepageLimits": [{"pageSize": "2MB", "limit": 0}],
  "rdma": {"card": {"hcaHandles": 3}}})";

TEST(ResourcesTest, GoToV1AsTheyAre) {
  EXPECT_THAT(Writes(V1(), kCommon),
              UnorderedElementsAre(
                  "memory.limit_in_bytes=1000", "memory.memsw.limit_in_bytes=1500",
                  "memory.soft_limit_in_bytes=500", "cpu.shares=1024", "cpu.cfs_quota_us=5000",
                  "cpu.cfs_period_us=20000", "cpu.cfs_burst_us=100", "cpu.idle=0",
                  "cpuset.cpus=0-1", "cpuset.mems=0", "pids.max=26", "blkio.bfq.weight=500",
                  "blkio.bfq.weight_device=8:0 20", "blkio.throttle.read_bps_device=8:0 600",
                  "blkio.throttle.write_iops_device=8:16 0", "hugetlb.2MB.limit_in_bytes=0",
                  "hugetlb.2MB.rsvd.limit_in_bytes=0", "rdma.max=card hca_handle=3"));
  EXPECT_THAT(Writes(V1(), R"({"memory": {"swappiness": 0, "disableOOMKiller": true},
      "cpu": {"realtimeRuntime": 5, "realtimePeriod": 9},
      "network": {"classID": 7, "priorities": [{"name": "eth0", "priority": 2}]}})"),
              ElementsAre("memory.swappiness=0", "memory.oom_control=1", "cpu.rt_period_us=9",
                          "cpu.rt_runtime_us=5", "net_cls.classid=7", "net_prio.ifpriomap=eth0 2"));
}

TEST(ResourcesTest, AreConvertedForV2) {
  EXPECT_THAT(Writes(V2(), kCommon),
              UnorderedElementsAre(
                  "memory.max=1000", "memory.swap.max=500", "memory.low=500", "cpu.weight=100",
                  "cpu.max=5000 20000", "cpu.max.burst=100", "cpu.idle=0", "cpuset.cpus=0-1",
                  "cpuset.mems=0", "pids.max=26", "io.bfq.weight=500", "io.bfq.weight=8:0 20",
                  "io.max=8:0 rbps=600", "io.max=8:16 wiops=max", "hugetlb.2MB.max=0",
                  "hugetlb.2MB.rsvd.max=0", "rdma.max=card hca_handle=3"));
  EXPECT_THAT(Writes(V2(), R"({"cpu": {"shares": 2}})"), ElementsAre("cpu.weight=1"));
  EXPECT_THAT(Writes(V2(), R"({"cpu": {"shares": 262144}})"), ElementsAre("cpu.weight=10000"));
  EXPECT_THAT(
      Writes(V2(), R"({"memory": {"limit": -1}, "cpu": {"quota": -1}, "pids": {"limit": -1}})"),
      ElementsAre("memory.swap.max=max", "memory.max=max", "cpu.max=max", "pids.max=max"));
  EXPECT_THAT(
      Writes(V2(), R"({"unified": {"io.max": "8:0 rbps=2\n8:1 rbps=3\n", "pids.max": "4"}})"),
      ElementsAre("pids.max=20", "io.max=8:0 rbps=2", "io.max=8:1 rbps=3"));
}

TEST(ResourcesTest, AnUpdateOnV2BuildsOnWhatIsThere) {
  const test::Scratch cgroup;
  cgroup.Write("memory.max", "4096\n");
  cgroup.Write("memory.current", "2048\n");
  cgroup.Write("cpu.max", "7000 100000\n");
  EXPECT_THAT(Writes(V2(cgroup.path()), R"({"memory": {"swap": 5000}, "cpu": {"period": 9000}})"),
              ElementsAre("memory.swap.max=904", "cpu.max=7000 9000"));
  EXPECT_THAT(
      Writes(V2(cgroup.path()), R"({"memory": {"limit": 3000, "checkBeforeUpdate": true}})"),
      ElementsAre("memory.max=3000"));
  EXPECT_THAT(
      Writes(V2(cgroup.path()), R"({"memory": {"limit": 1000, "checkBeforeUpdate": true}})"),
      ElementsAre(HasSubstr("more than that is in use")));
}

TEST(ResourcesTest, DockersZerosNeedNoCgroup) {
  EXPECT_THAT(Writes({}, R"({
    "devices": [{"allow": false, "access": "rwm"}, {"allow": true, "type": "c", "major": 1, "minor": 5}],
    "memory": {"limit": 0, "reservation": 0, "swap": 0, "kernel": 0, "swappiness": 18446744073709551615,
               "disableOOMKiller": false},
    "cpu": {"shares": 0, "quota": 0, "period": 0, "cpus": ""}, "pids": {"limit": 0},
    "blockIO": {"weight": 0}, "network": null})"),
              IsEmpty());
}

TEST(ResourcesTest, AnErrorNamesTheField) {
  const std::map<std::string, std::string> fields = {
      {R"({"memory": {"limit": "1G"}})", "memory.limit"},
      {R"({"memory": {"limit": -2}})", "memory.limit"},
      {R"({"memory": {"limit": 9, "swap": 8}})", "memory.swap"},
      {R"({"memory": {"swap": 8}})", "memory.swap"},
      {R"({"memory": {"kernel": 8}})", "memory.kernel"},
      {R"({"memory": {"swappiness": 8}})", "memory.swappiness"},
      {R"({"cpu": []})", "cpu"},
      {R"({"cpu": {"realtimeRuntime": 1}})", "cpu.realtimeRuntime"},
      {R"({"blockIO": {"weight": 5}})", "blockIO.weight"},
      {R"({"blockIO": {"throttleReadBpsDevice": [{"major": 1, "rate": 1}]}})",
       "blockIO.throttleReadBpsDevice[0].minor"},
      {R"({"hugepageLimits": [{"pageSize": "../x", "limit": 1}]})", "hugepageLimits[0].pageSize"},
      {R"({"network": {"classID": 1}})", "network.classID"},
      {R"({"devices": [{"type": "x"}]})", "devices[0].type"},
      {R"({"unified": {"cgroup.procs": "1"}})", "unified.cgroup.procs"},
      {R"({"unified": {"memory.x/../y": "1"}})", "unified.memory.x/../y"},
      {R"({"unified": {"misc.max": "1"}})", "unified.misc.max"}};
  for (const auto& [json, field] : fields) {
    EXPECT_THAT(Writes(V2(), json), ElementsAre(HasSubstr(Cat("linux.resources.", field, ": "))));
  }
  EXPECT_THAT(Writes(V1(), R"({"unified": {"memory.high": "1"}})"), ElementsAre(HasSubstr("v2")));
  for (const char* nothing :
       {"null", R"({"devices": [null]})", R"({"blockIO": {"weightDevice": [null]}})"}) {
    EXPECT_EQ(Writes(V1(), nothing), Writes(V1(), "{}")) << nothing;
  }
  EXPECT_THAT(Writes(V1(), "{"), ElementsAre(HasSubstr("is not JSON")));
}

TEST(ResourcesTest, FlagsTakeSizes) {
  Resources resources;
  EXPECT_TRUE(oci::SetResourceFlag("memory", "1.5g", resources).ok());
  EXPECT_TRUE(oci::SetResourceFlag("memory-swap", "-1", resources).ok());
  EXPECT_EQ(resources.memory, 3 << 29);
  EXPECT_EQ(resources.memory_and_swap, -1);
  EXPECT_THAT(Cat(oci::SetResourceFlag("cpu-quota", "1g", resources).message()),
              HasSubstr("--cpu-quota"));
}

TEST(CgroupTest, FindsItsOwnInEachMount) {
  const std::vector<Hierarchy> found = ParseHierarchies(
      "1 0 0:1 / /sys/fs/cgroup/unified rw shared:1 - cgroup2 none rw\n"
      "2 0 0:2 /box /sys/fs/cgroup/cpu,cpuacct rw - cgroup none rw,cpu,cpuacct\n"
      "3 0 0:2 / /elsewhere rw - cgroup none rw,cpu,cpuacct\n"
      "4 0 0:3 /.. /a\\040b rw - cgroup none rw,cpuset\n",
      "0::/\n3:pids:/\n2:cpuset:/\n1:cpu,cpuacct:/box/a:b\n");
  ASSERT_EQ(found.size(), 3U);
  EXPECT_EQ(found[0].mount, "/a b");
  EXPECT_EQ(found[0].own, std::nullopt);
  EXPECT_FALSE(found[0].Has("cpu"));
  EXPECT_EQ(found[1].mount, "/sys/fs/cgroup/cpu,cpuacct");
  EXPECT_EQ(found[1].own, "/a:b");
  EXPECT_TRUE(found[2].unified);
  EXPECT_EQ(found[2].own, "");
}

TEST(CgroupTest, ReadsTheFirstStoredFormat) {
  const std::string saved =
      "cgroup "
      "1\nv1\tcpu,cpuacct\t/m\t/m\t/m/a/b\nv2\t\t/u\t/u/a\t/u/a/b\nscope\tuser\ta.slice\tb.scope\n";
  EXPECT_EQ(Cgroup::Restore(saved).value()->Save(), saved);
  EXPECT_FALSE(Cgroup::Restore("cgroup 2\n").ok());
  EXPECT_FALSE(Cgroup::Restore("cgroup 1\nv1\t/m\n").ok());
}

TEST(CgroupTest, APathStaysBelowTheTop) {
  for (const char* path : {"/", ".", "../a", "/a/../..", "a\nb"}) {
    EXPECT_FALSE(Cgroup::Locate({.path = path}).ok()) << path;
  }
  EXPECT_TRUE(Cgroup::Locate({.path = "/a//b/"}).ok());
}

TEST(CgroupTest, AScopeLiesBeneathEachOfItsSlices) {
  EXPECT_EQ(Scope::Parse("a-b-c.slice:p:n", false).value().CgroupPath(),
            "/a.slice/a-b.slice/a-b-c.slice/p-n.scope");
  EXPECT_EQ(Scope::Parse(":p:n", false).value().CgroupPath(), "/system.slice/p-n.scope");
  EXPECT_EQ(Scope::Parse(":p:n", true).value().CgroupPath(), "/user.slice/p-n.scope");
  EXPECT_EQ(Scope::Parse("-.slice:p:n", false).value().CgroupPath(), "/p-n.scope");
  for (const char* bad :
       {"/a/b", "a:p:n", "a--b.slice:p:n", ".slice:p:n", ":p:", ":p:a/b", ":p:n.slice"}) {
    EXPECT_FALSE(Scope::Parse(bad, false).ok()) << bad;
  }
}

TEST(CgroupTest, SystemdIsToldWhatItWouldOverwrite) {
  const std::vector<CgroupDirectory> host = V2();
  const Resources resources = oci::ReadResources(R"({
    "memory": {"limit": -1}, "cpu": {"quota": 1001, "period": 10000, "cpus": "1,8-9"},
    "unified": {"memory.high": "1K"}})",
                                                 "limits.json")
                                  .value();
  EXPECT_EQ(PropertiesFor(PlanSettings(resources, host).value()),
            (UnitProperties{{"MemoryMax", ~uint64_t{0}},
                            {"MemorySwapMax", ~uint64_t{0}},
                            {"MemoryHigh", uint64_t{1024}},
                            {"CPUQuotaPerSecUSec", uint64_t{110'000}},
                            {"CPUQuotaPeriodUSec", uint64_t{10'000}},
                            {"AllowedCPUs", std::vector<uint8_t>{2, 3}}}));
}

TEST(LimitTextTest, SizesAreInPowersOf1024) {
  for (const char* text : {"512M", "512MB", "512MiB", "512Mi", "512 mb", "0.5G", "536870912"}) {
    EXPECT_EQ(policy::ParseBytes(text), 512 << 20) << text;
  }
  for (const char* bad : {"", "M", "-1G", "1e9", "1.2.3G", "1GX", "1Q", "9999999P"}) {
    EXPECT_EQ(policy::ParseBytes(bad), std::nullopt) << bad;
  }
  EXPECT_EQ(policy::FormatBytes(3 << 29), "1.5 GiB");
  EXPECT_EQ(FormatNumberList(ParseNumberList("0,1-3,8,10-11\n")), "0-3,8,10-11");
}

TEST(LimitTextTest, ThePolicyHasThemToo) {
  EXPECT_EQ(policy::ReadPolicy("limits: {timeout: 30m, memory: 2G, cpus: 0.5, pids: 9}", "p")
                .value()
                .limits,
            (policy::Limits{std::chrono::minutes(30), int64_t{2} << 30, 0.5, 9}));
  for (const char* bad :
       {"memory: 512", "cpus: 0", "cpus: inf", "pids: 0", "pids: 1.5", "timeout: x"}) {
    EXPECT_THAT(Cat(policy::ReadPolicy(Cat("limits:\n  ", bad), "p").status().message()),
                testing::ContainsRegex("^p:2: limits.[a-z]+: expected"));
  }
}

}  // namespace
}  // namespace picket::sandbox
