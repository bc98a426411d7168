// A policy file and an OCI bundle's config.json, and then what they are asked to judge.

#include "absl/strings/str_split.h"
#include "base/strings.h"
#include "policy/commands.h"
#include "policy/paths.h"
#include "policy/reader.h"
#include "policy/requests.h"
#include "runsc-shim/bundle/bundle.h"
#include "sentry/table/profile.h"
#include "sentry/table/table.h"
#include "tests/fuzz/target.h"
#include "tests/support/scratch.h"

namespace picket::fuzz {
namespace {

constexpr const char* kEverySection = R"(workspace:
  mode: review
  writable_paths: [src, "t?st[a-c]/*.c"]
  readonly_paths: [vendor]
  hidden_paths: ["**/.env", ~/.ssh]
  review_paths: [".github/**"]
commands:
  default: require_approval
  auto_allow: [git status, "npm test ..."]
  deny: ["rm -rf /", "curl ... | sh", git push, pip install]
network:
  default: deny
  allow:
    - "*.example.com:443"
    - 10.0.0.0/8
    - {host: api.example.com, methods: [GET], paths: ["/repos/*/**"]}
  deny: ["[fd00::1]:80"]
  hosts: {mirror.example.com: 127.0.0.1}
  unix_sockets: [/run/cache.sock]
secrets: {expose: [A], inject: [{env: B, hosts: [api.example.com]}], deny: [C]}
syscalls: {deny: [mknodat]}
limits: {timeout: 30m, memory: 2G, cpus: 1.5, pids: 512, disk: 10G, max_output: 50M}
approvals: {timeout: 5m}
artifacts: {capture: [git diff, results/]}
)";

void JudgeAsHost(const wire::NetworkPolicy& rules, const std::string& text) {
  const auto network = policy::NetworkPolicy::Create(rules);
  const auto requests = policy::RequestPolicy::Create(rules);
  Require(network.ok() && requests.ok(), "the gate takes what the reader has accepted");
  if (const auto address = policy::IpAddress::Parse(text)) {
    Require(policy::IpAddress::Parse(address->ToString()) == address, "an address reads back");
    network->JudgeResolved("a.example.com", *address, 443);
  }
  Require(!network->JudgeName(text, 443).allowed || network->JudgeLookup(text).allowed,
          "a name that may be reached may be looked up");
  requests->Judge({"api.example.com", 443, "GET", text});
}

void JudgeAsPath(const policy::Workspace& section, const std::string& text) {
  policy::PathRules rules{.workspace = "/work", .trees = {{"/work", true}}};
  rules.Add(section, "/home/user", /*is_ceiling=*/false);
  const auto judge = policy::PathJudge::Create(policy::PathRules::Parse(rules.Serialize()).value());
  if (!judge.ok()) return;
  std::string path = "/work";
  for (const absl::string_view name : absl::StrSplit(text.c_str(), '/', absl::SkipEmpty())) {
    if (name != "." && name != "..") path += Cat("/", name);
  }
  Require(!judge->Read(path) || judge->Change(path), "what is hidden cannot be changed");
  judge->StandingOf(path);
  judge->PutSymlink(path);
  judge->MoveDirectory(path);
}

void JudgeAsCommand(const wire::CommandPolicy& rules, const std::string& text) {
  const auto commands = policy::CommandPolicy::Create(rules, {"/work", "/home/user"});
  Require(commands.ok(), "the sentry takes what the reader has accepted");
  const policy::Words words = absl::StrSplit(text.c_str(), ' ');
  const auto resolve = [](const std::string& name) { return "/usr/bin/" + name; };
  commands->Judge({{{words[0], resolve(words[0])}}, words, "/work", resolve});
}

void JudgeBy(const policy::Policy& read, const std::string& text) {
  JudgeAsHost(read.network, text);
  JudgeAsPath(read.workspace, text);
  JudgeAsCommand(read.commands, text);
}

// What the guest chooses.
void JudgeText(std::string_view bytes) {
  static const policy::Policy kRead = policy::ReadPolicy(kEverySection, "picket.yaml").value();
  JudgeBy(kRead, std::string(bytes));
}

Seeds SampleTexts() {
  return {"a.example.com.",  "::ffff:10.1.2.3",         "/repos/a/%2e%2e/b;c\\d",
          "src/.Git/config", "git -C dir push --force", "python3 -m pip install x",
          "env A=b rm -fr /"};
}

void ReadPolicyFile(std::string_view bytes) {
  const auto read = policy::ReadPolicy(std::string(bytes), "picket.yaml");
  if (read.ok()) return JudgeBy(*read, "git push src/a");
  Require(Cat(read.status().message()).starts_with("picket.yaml:"), "an error names the file");
}

Seeds SamplePolicies() {
  using std::string_literals::operator""s;
  return {kEverySection,
          R"({"network": {"allow": ["https://example.com"]}})",
          "commands: {deny: &a [ls], auto_allow: *a}\n",
          "limits: {timeout: 1h30m, memory: 1.5G}",
          "workspace: {hidden_paths: [a/**/b]}",
          "\xff\xfe{\0}\0"s};
}

void ReadConfigFile(std::string_view bytes) {
  static const test::Scratch kBundle;
  kBundle.MakeDirectory("rootfs");
  kBundle.Write("config.json", bytes);
  const absl::StatusOr<oci::Bundle> bundle = oci::LoadBundle(kBundle.path());
  if (!bundle.ok() || !bundle->spec.has_seccomp()) return;
  const sentry::Profile profile(bundle->spec.seccomp());
  for (const sentry::SyscallRow& row : sentry::SyscallTable()) profile.Judge({row.number});
  profile.Narrow({});
}

Seeds SampleConfigs() {
  const std::string start = R"({"ociVersion":"1.0.2","root":{"path":"rootfs"},)"
                            R"("process":{"args":["sh"],"cwd":"/","user":{"uid":0,"gid":0}},)";
  const std::string section = R"("linux":{"namespaces":[{"type":"pid"},{"type":"mount"}])";
  return {
      oci::ExampleConfig(/*rootless=*/true),
      start + R"("hooks":{"poststop":[{"path":"/a","timeout":1}]},"annotations":{"a":"b"},)" +
          R"("mounts":[{"destination":"/a","source":"rootfs","options":["rbind","ro"]},)" +
          R"({"destination":"/b","type":"tmpfs","options":["size=1m","mode=755"]}],)" + section +
          "}}",
      start + section + R"(,"seccomp":{"defaultAction":"SCMP_ACT_ALLOW","syscalls":[{"names":)" +
          R"(["kill"],"action":"SCMP_ACT_ERRNO","errnoRet":1,)" +
          R"("args":[{"index":1,"value":9,"op":"SCMP_CMP_GE"}]}]}}})",
      start + section +
          R"(,"resources":{"memory":{"limit":1000000,"swap":-1},"pids":{"limit":9},)" +
          R"("cpu":{"shares":2,"quota":1000,"period":1000,"cpus":"0-1"},"unified":{"a.b":"c"}}}})"};
}

const Target kDocuments("documents",
                        {{ReadPolicyFile, SamplePolicies},
                         {JudgeText, SampleTexts},
                         {ReadConfigFile, SampleConfigs}},
                        1000);

}  // namespace
}  // namespace picket::fuzz
