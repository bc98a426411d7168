// config.json's reader, mount points, and what a seccomp profile means.

#include "runsc-shim/bundle/bundle.h"

#include <gmock/gmock.h>
#include <linux/seccomp.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/strings.h"
#include "sentry/table/profile.h"
#include "tests/support/scratch.h"

namespace picket::oci {
namespace {

using Json = nlohmann::json;
using Kind = wire::SeccompProfile::Action;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

class ConfigTest : public testing::Test {
 protected:
  ConfigTest() { folder_.MakeDirectory("rootfs"); }

  absl::StatusOr<Bundle> LoadText(const std::string& text) const {
    folder_.Write("config.json", text);
    return LoadBundle(folder_.path());
  }

  // The example, after a JSON merge patch.
  absl::StatusOr<Bundle> Load(const std::string& patch) const {
    Json config = Json::parse(ExampleConfig(false));
    config.merge_patch(Json::parse(patch));
    return LoadText(config.dump());
  }

  Bundle Accepted(const std::string& patch) const {
    absl::StatusOr<Bundle> bundle = Load(patch);
    if (!bundle.ok()) throw std::runtime_error(bundle.status().ToString());
    return *std::move(bundle);
  }

  wire::SeccompProfile ProfileOf(const std::string& json) const {
    return Accepted(Cat(R"({"linux": {"seccomp": )", json, "}}")).spec.seccomp();
  }

  const test::Scratch& folder() const { return folder_; }

 private:
  test::Scratch folder_;
};

std::string Namespaces(const std::string& list) {
  return Cat(R"({"hostname": null, "linux": {"namespaces": [)", list, "]}}");
}
std::string Mounts(const std::string& list) { return Cat(R"({"mounts": [)", list, "]}"); }

TEST_F(ConfigTest, TheExamplesLoadWithoutWarnings) {
  for (const bool rootless : {false, true}) {
    const absl::StatusOr<Bundle> bundle = LoadText(ExampleConfig(rootless));
    ASSERT_TRUE(bundle.ok()) << bundle.status();
    EXPECT_EQ(bundle->rootfs, folder().Path("rootfs"));
    EXPECT_EQ(bundle->network.kind, rootless ? Namespace::Kind::kCallers : Namespace::Kind::kNew);
    EXPECT_THAT(bundle->warnings, ElementsAre());
  }
}

TEST_F(ConfigTest, EveryMountOptionAmongTheFeaturesIsTaken) {
  const Json options = Json::parse(Features())["mountOptions"];
  ASSERT_GT(options.size(), 20);
  const Json mount = {{"destination", "/a"}, {"source", "rootfs"}, {"options", options}};
  EXPECT_TRUE(Load(Mounts(mount.dump())).ok());
}

TEST_F(ConfigTest, AnErrorNamesItsField) {
  const std::string usual = R"({"type": "pid"}, {"type": "mount"}, {"type": "ipc"})";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"ociVersion": "2.0.0"})", "ociVersion"},
      {R"({"process": null})", "process"},
      {R"({"process": {"args": []}})", "process.args"},
      {R"({"process": {"args": "sh"}})", "process.args"},
      {R"({"process": {"args": ["a\u0000b"]}})", "process.args[0]"},
      {R"({"process": {"env": ["A=1", "B"]}})", "process.env[1]"},
      {R"({"process": {"cwd": "here"}})", "process.cwd"},
      {R"({"process": {"terminal": 1}})", "process.terminal"},
      {R"({"process": {"user": {"uid": -1}}})", "process.user.uid"},
      {R"({"process": {"user": {"gid": 4294967296}}})", "process.user.gid"},
      {R"({"process": {"oomScoreAdj": 1001}})", "process.oomScoreAdj"},
      {R"({"process": {"rlimits": [{"type": "RLIMIT_X"}]}})", "process.rlimits[0].type"},
      {R"({"process": {"apparmorProfile": "strict"}})", "process.apparmorProfile"},
      {R"({"process": {"selinuxLabel": "a:b:c"}})", "process.selinuxLabel"},
      {R"({"process": {"scheduler": {"policy": "SCHED_RR"}}})", "process.scheduler"},
      {R"({"root": {"path": "missing"}})", "root.path"},
      {R"({"root": {"path": "config.json"}})", "root.path"},
      {R"({"annotations": {"a": 1}})", R"(annotations["a"])"},
      {R"({"hooks": {"poststop": [{"path": "x"}]}})", "hooks.poststop[0].path"},
      {R"({"hooks": {"prestart": [{"path": "/x", "timeout": 0}]}})", "hooks.prestart[0].timeout"},
      {Mounts(R"({"destination": "/a", "type": "ext4"})"), "mounts[0].type"},
      {Mounts(R"({"destination": "/a/..", "type": "tmpfs"})"), "mounts[0].destination"},
      {Mounts(R"({"destination": "/a", "type": "devpts"})"), "mounts[0].destination"},
      {Mounts(R"({"destination": "/a", "type": "bind", "source": "x"})"), "mounts[0].source"},
      {Mounts(R"({"destination": "/a", "type": "bind", "source": "/proc"})"), "mounts[0].source"},
      {Mounts(R"({"destination": "/a", "type": "proc", "options": ["ro", "hidepid=2"]})"),
       "mounts[0].options[1]"},
      {Mounts(R"({"destination": "/a", "source": ".", "options": ["rbind", "rshared"]})"),
       "mounts[0].options[1]"},
      {Mounts(R"({"destination": "/a", "source": ".", "options": ["bind", "idmap"]})"),
       "mounts[0].options[1]"},
      {Mounts(R"({"destination": "/a", "uidMappings": [{"size": 1}]})"), "mounts[0].uidMappings"},
      {Namespaces(R"({"type": "pid"}, {"type": "ipc"})"), "linux.namespaces"},
      {Namespaces(R"({"type": "mount"}, {"type": "ipc"})"), "linux.namespaces"},
      {Namespaces(R"({"type": "mount"}, {"type": "pid"})"), "linux.namespaces"},
      {Namespaces(R"({"type": "pid", "path": "/p"})"), "linux.namespaces[0].path"},
      {Namespaces(R"({"type": "mount", "path": "/p"})"), "linux.namespaces[0].path"},
      {Namespaces(usual + R"(, {"type": "user"})"), "linux.namespaces[3]"},
      {Namespaces(usual + R"(, {"type": "time", "path": "/x"})"), "linux.namespaces[3].path"},
      {Namespaces(usual + R"(, {"type": "pid"})"), "linux.namespaces[3].type"},
      {Cat(R"({"linux": {"namespaces": [)", usual, "]}}"), "hostname"},
      {Cat(R"({"hostname": "", "linux": {"sysctl": {"net.a": "1"}, "namespaces": [)", usual,
           R"(, {"type": "network", "path": "/proc/self/ns/net"}]}})"),
       R"(linux.sysctl["net.a"])"},
      {R"({"linux": {"sysctl": {"vm.swappiness": "1"}}})", R"(linux.sysctl["vm.swappiness"])"},
      {R"({"linux": {"sysctl": {"net/../vm/a": "1"}}})", R"(linux.sysctl["net/../vm/a"])"},
      {R"({"linux": {"sysctl": {"net.//.vm.a": "1"}}})", R"(linux.sysctl["net.//.vm.a"])"},
      {R"({"linux": {"uidMappings": [{"size": 1}]}})", "linux.uidMappings"},
      {R"({"linux": {"intelRdt": {}}})", "linux.intelRdt"},
      {R"({"linux": {"personality": {"domain": "LINUX32"}}})", "linux.personality.domain"},
      {R"({"linux": {"maskedPaths": ["proc"]}})", "linux.maskedPaths[0]"},
      {R"({"linux": {"rootfsPropagation": "wide"}})", "linux.rootfsPropagation"},
      {R"({"linux": {"devices": [{"path": "/a", "type": "c", "major": 10, "minor": 229}]}})",
       "linux.devices[0]"},
      {R"({"linux": {"resources": {"memory": {"limit": "x"}}}})", "linux.resources.memory.limit"},
      {R"({"linux": {"seccomp": {"listenerPath": "/s"}}})", "linux.seccomp.listenerPath"},
      {R"({"linux": {"seccomp": {"defaultAction": "SCMP_ACT_NOTIFY"}}})",
       "linux.seccomp.defaultAction"},
  };
  for (const auto& [patch, field] : cases) {
    EXPECT_THAT(Cat(Load(patch).status().message()), StartsWith(Cat("config.json: ", field, ": ")))
        << patch;
  }
  EXPECT_TRUE(Load(Namespaces(usual)).ok());
}

TEST_F(ConfigTest, RefusesWhatIsNoJsonObject) {
  for (const std::string& text :
       {std::string(), std::string("[]"), std::string("{\"a\": 1e999}"),
        "{\"a\":" + std::string(9999, '[') + std::string(9999, ']') + "}"}) {
    EXPECT_THAT(Cat(LoadText(text).status().message()),
                testing::ContainsRegex("^config.json: (is not JSON|must be a JSON|is nested)"));
  }
}

TEST_F(ConfigTest, TakesWhatEnginesSendUnasked) {
  const Bundle bundle = Accepted(R"({
    "ociVersion": "1.0.2-dev", "unheardOf": [1],
    "process": {"apparmorProfile": "docker-default", "selinuxLabel": "",
                "capabilities": {"bounding": ["CAP_KILL", "CAP_FUTURE"]}},
    "mounts": [{"destination": "/sys", "type": "none", "source": "/sys", "options": ["rbind"]},
               {"destination": "/dev/shm", "source": ".", "options": ["bind", "size=1m"]}],
    "linux": {"mountLabel": "", "rootfsPropagation": "rslave", "uidMappings": [], "seccomp": {},
              "devices": [{"path": "/dev/sda", "type": "b", "major": 8, "minor": 0}],
              "resources": {"devices": [{"allow": true, "access": "rwm"}]}}})");
  EXPECT_EQ(bundle.first.process.capabilities().bounding(), 1 << *CapabilityNumber("CAP_KILL"));
  EXPECT_EQ(bundle.spec.view().mounts(1).kind(), wire::ContainerMount::SYSFS);
  EXPECT_FALSE(bundle.spec.has_seccomp());
  EXPECT_THAT(bundle.warnings, ElementsAre(HasSubstr("CAP_FUTURE"), HasSubstr("/dev/sda")));
}

TEST_F(ConfigTest, ReadsHooksInTheirOrderAndSysctlsByEitherName) {
  const Bundle bundle = Accepted(R"({
    "hooks": {"createRuntime": [{"path": "/b", "args": ["b", "1"], "timeout": 3}],
              "prestart": [{"path": "/a"}]},
    "linux": {"sysctl": {"net/ipv4/conf/eth0.1/forwarding": "1", "kernel.domainname": "d"}}})");
  ASSERT_EQ(bundle.hooks.create_runtime.size(), 2);
  EXPECT_THAT(bundle.hooks.create_runtime[0].arguments, ElementsAre("/a"));
  EXPECT_EQ(bundle.hooks.create_runtime[1].timeout_seconds, 3);
  EXPECT_EQ(bundle.sysctls.at("net.ipv4.conf.eth0/1.forwarding"), "1");
  EXPECT_EQ(bundle.spec.domainname(), "d");
}

TEST(ProcessFileTest, IsReadLikeTheBundlesProcess) {
  const absl::StatusOr<ProcessConfig> config = ReadProcess(R"({
    "args": ["id"], "cwd": "/tmp", "env": ["A=1", "AB=2", "A=3"], "terminal": true,
    "consoleSize": {"height": 5, "width": 7}, "oomScoreAdj": -9,
    "user": {"uid": 1, "gid": 2, "additionalGids": [3]},
    "rlimits": [{"type": "RLIMIT_RTTIME", "soft": 1, "hard": 18446744073709551615}]})",
                                                           "p.json");
  ASSERT_TRUE(config.ok()) << config.status();
  EXPECT_THAT(config->process.environment(), ElementsAre("A=3", "AB=2"));
  EXPECT_EQ(config->process.umask(), 022);
  EXPECT_EQ(config->process.limits(0).resource(), RLIMIT_RTTIME);
  EXPECT_EQ(config->process.limits(0).hard(), RLIM_INFINITY);
  EXPECT_FALSE(config->process.has_capabilities());
  EXPECT_EQ(config->columns, 7);
  EXPECT_EQ(config->oom_score_adjustment, -9);
  EXPECT_EQ(ReadProcess(R"({"args": ["id"]})", "p.json").status().message(),
            "p.json: cwd: is required");
}

TEST_F(ConfigTest, MountPointsStayInTheRootWhereverSymlinksLead) {
  const std::string outside = folder().MakeDirectory("outside");
  folder().Symlink("rootfs/absolute", outside);
  folder().Symlink("rootfs/up", "../../outside");
  ASSERT_TRUE(PrepareRoot(Accepted(Mounts(R"(
      {"destination": "/absolute/a", "type": "tmpfs"},
      {"destination": "/absolute/a/hidden", "type": "tmpfs"},
      {"destination": "/up/b", "type": "bind", "source": "config.json"})")))
                  .ok());
  EXPECT_TRUE(std::filesystem::is_empty(outside));
  EXPECT_TRUE(std::filesystem::is_empty(folder().Path("rootfs" + outside + "/a")));
  EXPECT_TRUE(std::filesystem::is_regular_file(folder().Path("rootfs/outside/b")));

  folder().Symlink("rootfs/loop", "loop");
  for (const char* path : {"/loop", "/up/b"}) {
    const Bundle bundle =
        Accepted(Mounts(Cat(R"({"type": "tmpfs", "destination": ")", path, "\"}")));
    EXPECT_THAT(Cat(PrepareRoot(bundle).message()), StartsWith("config.json: mounts[0]: "));
  }
}

TEST_F(ConfigTest, AProfileMeansWhatItDoesToRunc) {
  const wire::SeccompProfile source = ProfileOf(R"({
    "defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": 5, "syscalls": [
      {"names": ["read", "no_such_call", "openat"], "action": "SCMP_ACT_ALLOW"},
      {"names": ["read", "close"], "action": "SCMP_ACT_ERRNO"},
      {"names": ["dup"], "action": "SCMP_ACT_TRAP", "args": [
        {"index": 0, "op": "SCMP_CMP_EQ", "value": 1}, {"index": 0, "op": "SCMP_CMP_EQ", "value": 2}]},
      {"names": ["dup2"], "action": "SCMP_ACT_KILL", "args": [
        {"index": 0, "op": "SCMP_CMP_EQ", "value": 1}, {"index": 1, "op": "SCMP_CMP_EQ", "value": 2}]}
    ]})");
  const sentry::Profile profile(source);
  EXPECT_EQ(profile.Judge({SYS_read}).kind(), Kind::ALLOW);
  EXPECT_EQ(profile.Judge({SYS_close}).error(), EPERM);
  EXPECT_EQ(profile.Judge({SYS_write}).error(), 5);
  EXPECT_EQ(profile.Judge({SYS_clone3}).error(), ENOSYS);  // Newer than any that it names.
  EXPECT_EQ(profile.Judge({SYS_dup, {2}}).kind(), Kind::TRAP);
  EXPECT_EQ(profile.Judge({SYS_dup, {3}}).error(), 5);
  EXPECT_EQ(profile.Judge({SYS_dup2, {1, 2}}).kind(), Kind::KILL_THREAD);
  EXPECT_EQ(profile.Judge({SYS_dup2, {1, 3}}).error(), 5);
}

// Exits with 0 if the sentry and the filter both refuse just the calls that `matches`. With no
// tracer, a call that the filter stops fails with ENOSYS.
[[noreturn]] void CheckFilter(const sentry::Profile& profile, bool (*matches)(uint64_t)) {
  const std::vector<sock_filter> table = {{BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW}};
  if (!platform::InstallFilter(profile.Narrow(table), false).ok()) _exit(2);
  for (const uint64_t high : {0U, 4U, 5U, 6U, 0x15U, ~0U}) {
    for (const uint64_t low : {0U, 6U, 7U, 8U, 0x17U, ~0U}) {
      const uint64_t value = high << 32 | low;
      const bool stopped = syscall(SYS_sched_yield, 0, 0, value) < 0;
      const bool refused = profile.Judge({SYS_sched_yield, {0, 0, value}}).kind() == Kind::FAIL;
      if (stopped != matches(value) || refused != matches(value)) _exit(1);
    }
  }
  _exit(0);
}

constexpr uint64_t kValue = 0x500000007;
constexpr uint64_t kMask = 0xf0000000f;

std::string YieldRule(const std::string& comparison, uint64_t value) {
  return Cat(R"({"names": ["sched_yield"], "action": "SCMP_ACT_ERRNO", "args": [{"index": 2, )",
             R"("op": "SCMP_CMP_)", comparison, R"(", "value": )", value, R"(, "valueTwo": )",
             kValue, "}]}");
}

std::string AllowingBut(const std::string& rules) {
  return Cat(R"({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [)", rules, "]}");
}

TEST_F(ConfigTest, TheFilterComparesAllOfAnArgumentAsTheSentryDoes) {
  const std::map<std::string, bool (*)(uint64_t)> operators = {
      {"EQ", [](uint64_t value) { return value == kValue; }},
      {"NE", [](uint64_t value) { return value != kValue; }},
      {"LT", [](uint64_t value) { return value < kValue; }},
      {"LE", [](uint64_t value) { return value <= kValue; }},
      {"GT", [](uint64_t value) { return value > kValue; }},
      {"GE", [](uint64_t value) { return value >= kValue; }},
      {"MASKED_EQ", [](uint64_t value) { return (value & kMask) == kValue; }}};
  for (const auto& [name, matches] : operators) {
    const auto source = ProfileOf(AllowingBut(YieldRule(name, name[0] == 'M' ? kMask : kValue)));
    EXPECT_EXIT(CheckFilter(sentry::Profile(source), matches), testing::ExitedWithCode(0), "")
        << name;
  }
}

TEST_F(ConfigTest, AProfileOfAnyLengthFitsInAFilter) {
  std::string rules = YieldRule("EQ", kValue);
  for (int count = 1; count < 100; ++count) rules += "," + YieldRule("EQ", 1000 + count);
  const wire::SeccompProfile long_one = ProfileOf(AllowingBut(rules));
  EXPECT_EXIT(
      CheckFilter(sentry::Profile(long_one), [](uint64_t value) { return value == kValue; }),
      testing::ExitedWithCode(0), "");

  const auto longer =
      ProfileOf(AllowingBut(Cat(rules, ",", rules, ",", rules, ",", rules, ",", rules)));
  EXPECT_LT(sentry::Profile(longer).Narrow({}).size(), BPF_MAXINSNS);
}

}  // namespace
}  // namespace picket::oci
