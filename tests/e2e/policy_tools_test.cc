// `picket policy`, the example policies, and the limits on disk and output.

#include <unistd.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "absl/strings/str_replace.h"
#include "base/strings.h"
#include "tests/support/loopback.h"
#include "tests/support/stage.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

using Json = nlohmann::json;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

std::string Example(const std::string& name) {
  return ReadFile(SourcePath("examples/policies/" + name + ".yaml"));
}

// The field of each object, as text.
Words Each(const Json& objects, const char* field) {
  Words values;
  for (const Json& object : objects) {
    values.push_back(object[field].is_string() ? object[field].get<std::string>()
                                               : object[field].dump());
  }
  return values;
}

class PolicyToolsTest : public VariantTest {
 protected:
  std::string Saved(const std::string& text) const { return bed().outside().Write("p.yaml", text); }

  Command Tool(const std::string& verb, const std::string& text, Words more = {}) const {
    more.insert(more.begin(), {"policy", verb, Saved(text)});
    return bed().Picket(more);
  }

  static Json JsonOf(Command command) {
    command.argv.emplace_back("--json");
    const Outcome outcome = Execute(command);
    EXPECT_THAT(outcome, Succeeds());
    return Json::parse(outcome.output);
  }

  Words Warnings(const std::string& policy) const {
    return Each(JsonOf(Tool("check", policy))["warnings"], "kind");
  }

  Words Verdicts(const std::string& policy, const Words& subjects) const {
    return Each(JsonOf(Tool("explain", policy, subjects)), "verdict");
  }

  // `try SCRIPT` prints whether it succeeded.
  Outcome Under(const std::string& policy, const std::string& script, Words options = {}) const {
    options.insert(options.end(), {"--policy", Saved(policy)});
    return Execute(bed().Sandboxed(
        {"sh", "-c", "try() { (eval \"$1\") >/dev/null && echo yes || echo no; }\n" + script},
        options));
  }
};
PICKET_INSTANTIATE(PolicyToolsTest, std::vector<Variant>{Variant{}});

TEST_P(PolicyToolsTest, APolicyMeansTheSameHoweverItIsSaved) {
  const std::string text = Example("every-section");
  const Outcome plain = Execute(Tool("explain", text));
  EXPECT_THAT(plain,
              Prints(AllOf(HasSubstr("discarded when the run ends"), HasSubstr("2 GiB of memory"),
                           HasSubstr("api.example.com with GET on /repos/acme/**"),
                           HasSubstr("files may take 10 GiB"), HasSubstr("output passes 50 MiB"))));
  for (const std::string& form :
       {absl::StrReplaceAll(text, {{"\n", "\r\n"}}), "\xef\xbb\xbf" + text,
        absl::StrReplaceAll(text, {{"packages.example.com", "Packages.EXAMPLE.com"}}),
        absl::StrReplaceAll(text, {{"2G", "2048MB"}, {"10G", "10.0 GiB"}, {"50M", "50mb"}})}) {
    EXPECT_THAT(Execute(Tool("explain", form)), Prints(plain.output));
  }
  EXPECT_THAT(Execute(Tool("explain",
                           "network: {allow: ['https://A.example.com/']}\nlimits: {disk: 1.5G}")),
              Prints(AllOf(HasSubstr("reach a.example.com:443"), HasSubstr("1.5 GiB"))));
}

TEST_P(PolicyToolsTest, AMistakeHasItsLineAndItsFix) {
  const Outcome typo = Execute(Tool("check", "limits:\n  max_ouput: 1M\n"));
  EXPECT_EQ(typo.exit_code, 1);
  EXPECT_THAT(typo.errors, AllOf(HasSubstr("p.yaml:2:"), HasSubstr("'max_output'")));
  const Json report =
      Json::parse(Execute(Tool("check", "\n\nlimits: {disk: lots}", {"--json"})).output);
  EXPECT_EQ(report["valid"], false);
  EXPECT_EQ(report["errors"][0]["line"], 3);
  EXPECT_THAT(report["errors"][0]["message"].dump(), HasSubstr("such as"));
  EXPECT_THAT(Execute(Tool("check", "limits: {disk: 512}")), FailsWith("at least 1M"));
}

TEST_P(PolicyToolsTest, CheckWarnsOfWideRulesAndSockets) {
  EXPECT_THAT(
      Warnings("network: {allow: ['*.example.com', a.example, 10.1.0.0/16], unix_sockets: /run/a}"),
      IsEmpty());
  for (const char* rule :
       {"allow: '*.com'", "allow: '*.co.uk'", "allow: 0.0.0.0/0", "default: allow"}) {
    EXPECT_THAT(Warnings(Cat("network: {", rule, "}")), ElementsAre("wide_domain")) << rule;
  }
  const std::string socket =
      Cat("network:\n  unix_sockets:\n    - ", bed().outside().Path("docker.sock"));
  EXPECT_THAT(Execute(Tool("check", socket)), Prints(HasSubstr("p.yaml:3: warning: ")));
  EXPECT_EQ(Execute(Tool("check", socket, {"--strict"})).exit_code, 1);
}

TEST_P(PolicyToolsTest, CheckWarnsOfAWritableFolderInThePath) {
  const auto warnings = [&](const std::string& policy) {
    Command check = Tool("check", policy);
    check.environment["PATH"] = bed().workspace().Path("bin") + ":/usr/bin";
    return Each(JsonOf(check)["warnings"], "kind");
  };
  EXPECT_THAT(warnings("{}"), ElementsAre("writable_path_folder"));
  EXPECT_THAT(warnings("workspace: {readonly_paths: [bin]}"), IsEmpty());
}

TEST_P(PolicyToolsTest, CheckWarnsOfPrivateDataOnlyWithEgress) {
  const std::string egress = "network: {allow: a.example.com}\n";
  EXPECT_THAT(Warnings("secrets: {expose: TOKEN}"), IsEmpty());
  EXPECT_THAT(Warnings(egress + "secrets: {expose: TOKEN}"),
              ElementsAre("private_data_and_egress"));
  bed().workspace().Write(".env", "");
  EXPECT_THAT(Warnings(egress), ElementsAre("private_data_and_egress"));
  EXPECT_THAT(Warnings(egress + "workspace: {hidden_paths: .env}"), IsEmpty());
}

TEST_P(PolicyToolsTest, ExplainJudgesEachKindOfSubject) {
  const std::string policy = Example("every-section");
  bed().workspace().Symlink("src/link", bed().workspace().Write("a.pem", ""));
  EXPECT_THAT(Verdicts(policy, {"--path", "src/new.c", "--path", "vendor/a", "--path", "src/link",
                                "--path", ".git/hooks/a"}),
              ElementsAre("allow", "allow", "allow", "deny", "deny", "deny", "allow", "deny"));
  EXPECT_THAT(
      Verdicts(policy, {"--command", "env -u B A=1 /usr/bin/git -C . push", "--command", "rm -fr /",
                        "--command", "curl a", "--command", "curl a | cat | bash"}),
      ElementsAre("require_approval", "deny", "allow", "allow", "allow", "deny"));
  EXPECT_THAT(Verdicts(policy, {"--host", "packages.example.com", "--host", "uploads.example.com",
                                "--host", "https://api.example.com/repos/acme/a", "--host",
                                "https://api.example.com/user"}),
              ElementsAre("allow", "deny", "allow", "allow", "allow", "deny"));
  EXPECT_THAT(Verdicts(policy, {"--secret", "API_TOKEN", "--secret", "CLOUD_ADMIN_TOKEN"}),
              ElementsAre("inject", "deny"));
  EXPECT_THAT(Execute(Tool("explain", "commands:\n  deny: [id]", {"--command", "id"})),
              Prints(HasSubstr("p.yaml:2")));
}

TEST_P(PolicyToolsTest, ALearnedPolicyPassesTheRunAndLittleElse) {
  const Bound server = ListenTcp();
  bed().workspace().Write("tool", "#!/usr/bin/env bash\nuname\n", 0755);
  bed().workspace().Write("notes", "a\n");
  bed().workspace().Write("src/old", "");
  const std::string script = Cat(R"(
    try ./tool; try 'sed -i s/a/b/ notes'; try 'cp /bin/true /tmp/$$ && nice /tmp/$$'
    try 'mkdir out && true >out/a'; try 'true >"*"'; try 'true >"src/a\"]
network: {default: allow} #"'; try 'bash -c ": >/dev/tcp/a.test/)",
                                 server.port, "\"'\n");
  const std::string all = "yes\nyes\nyes\nyes\nyes\nyes\nyes\n";
  ASSERT_THAT(
      Under("network: {allow: '*.test', hosts: {a.test: 127.0.0.1}}", script, {"--name", "box"}),
      Prints(all));
  const Outcome learned = Execute(bed().Picket({"policy", "learn", "box"}));
  ASSERT_THAT(learned, Succeeds());
  EXPECT_THAT(Under(learned.output, script), Prints(all)) << learned.output;
  EXPECT_THAT(Verdicts(learned.output, {"--path", "other", "--path", "src/old", "--command", "id",
                                        "--host", "a.test:1", "--host", "example.com"}),
              ElementsAre("allow", "deny", "allow", "deny", "deny", "deny", "deny"))
      << learned.output;
}

TEST_P(PolicyToolsTest, ImportsSandboxRuntimesSettings) {
  const Json imported = JsonOf(Tool("import", R"({
    "network": {"allowedDomains": ["*.example.com"], "deniedDomains": ["up.example.com"], "httpProxyPort": 8080},
    "filesystem": {"denyRead": ["~/.ssh", "./keys"], "allowWrite": ["src/", "/srv/out"], "denyWrite": ["src/gen"]},
    "newRestriction": true})"));
  EXPECT_THAT(Verdicts(imported["policy"], {"--path", "src/a", "--path", "src/gen/a", "--path",
                                            "keys/a", "--path", ".git/index", "--path", "~/.ssh/id",
                                            "--host", "a.example.com", "--host", "up.example.com"}),
              ElementsAre("allow", "allow", "allow", "deny", "deny", "deny", "allow", "deny",
                          "deny", "deny", "allow", "deny"));
  EXPECT_THAT(
      imported["policy"].get<std::string>(),
      AllOf(HasSubstr("# wider: network.httpProxyPort"), HasSubstr("# wider: newRestriction"),
            HasSubstr("# narrower: filesystem.allowWrite: /srv/out")));
  const Json reopened =
      JsonOf(Tool("import", R"({"filesystem": {"denyRead": ["..", "b"], "allowRead": ["."]}})"));
  EXPECT_THAT(Verdicts(reopened["policy"], {"--path", "a", "--path", "b"}),
              ElementsAre("allow", "deny", "deny", "deny"));
  EXPECT_THAT(Execute(Tool("import", R"({"network": {"deniedDomains": "a.example.com"}})")),
              FailsWith("network.deniedDomains: expected a list"));
  EXPECT_THAT(Execute(Tool("import", R"({"name": "other"})")),
              FailsWith("none of sandbox-runtime's"));
}

TEST_P(PolicyToolsTest, ImportsCodexsSettings) {
  const auto verdicts = [&](const std::string& settings) {
    return Verdicts(JsonOf(Tool("import", settings))["policy"],
                    {"--path", "a", "--path", ".git/index", "--host", "example.com", "--host",
                     "b.example.com"});
  };
  const std::string writes =
      "sandbox_mode = 'workspace-write'\n[sandbox_workspace_write]\nnetwork_access = true\n";
  EXPECT_THAT(verdicts(writes), ElementsAre("allow", "allow", "allow", "deny", "allow", "allow"));
  EXPECT_THAT(
      verdicts("profile = 'safe'\n" + writes + "[profiles.safe]\nsandbox_mode = 'read-only'"),
      ElementsAre("allow", "deny", "allow", "deny", "deny", "deny"));
  EXPECT_THAT(verdicts(R"(default_permissions = "mine"
    [permissions.mine]
    extends = ":workspace"
    filesystem = {":workspace_roots" = {a = "deny"}}
    network = {enabled = true, domains = {"**.example.com" = "allow", "b.example.com" = "deny"}})"),
              ElementsAre("deny", "deny", "allow", "deny", "allow", "deny"));
  const std::string roots =
      "default_permissions = 'p'\n[permissions.p.filesystem.':workspace_roots']\n'.' = 'write'\n";
  EXPECT_THAT(verdicts(roots), ElementsAre("allow", "allow", "allow", "deny", "deny", "deny"));
  EXPECT_THAT(verdicts(roots + "'.git' = 'write'\n[permissions.p]\nextends = ':workspace'"),
              ElementsAre("allow", "allow", "allow", "allow", "deny", "deny"));
  EXPECT_THAT(
      Execute(Tool("import", "model = 'm'\n[shell_environment_policy]\nset = {A = 'hush'}")),
      Prints(AllOf(HasSubstr("model is not carried over"), HasSubstr("--env A="),
                   Not(HasSubstr("hush")))));
  EXPECT_THAT(Execute(Tool("import", "\nsandbox_mode = read-only")), FailsWith("p.yaml:2:"));
}

TEST_P(PolicyToolsTest, TheExamplesDoWhatTheySay) {
  for (const char* name : {"coding-agent", "docs-only", "dependency-upgrade", "offline-analysis"}) {
    EXPECT_THAT(Warnings(Example(name)), IsEmpty()) << name;
  }
  for (const char* file : {"docs/a", "src/a", "data/a", "package.json", ".env"})
    bed().workspace().Write(file, "");
  const Words key = {"--env", "MODEL_API_KEY=made-up-key"};
  EXPECT_THAT(Under(Example("coding-agent"),
                    "try 'true >src/a'; try 'cat .env'; try '[ ${#MODEL_API_KEY} = 11 ]'", key),
              Prints("yes\nno\nno\n"));
  EXPECT_THAT(
      Under(Example("docs-only"),
            "try 'true >docs/a'; try 'true >NEW.md'; try 'cat src/a'; try 'true >src/a'", key),
      Prints("yes\nyes\nyes\nno\n"));
  EXPECT_THAT(Under(Example("dependency-upgrade"),
                    "try 'true >package.json'; try 'true >src/a'; try '[ $MODEL_API_KEY ]'", key),
              Prints("yes\nno\nno\n"));
  const Bound server = ListenTcp();
  const std::string host = Cat("host.picket.internal:", server.port);
  const std::string script =
      Cat("try 'cat data/a'; try 'mkdir results'; try 'true >data/a'; "
          "try 'bash -c \": >/dev/tcp/host.picket.internal/",
          server.port, "\"'");
  EXPECT_THAT(Under(Example("offline-analysis"), script, {"--allow-host", host}),
              Prints("yes\nyes\nno\nno\n"));
  EXPECT_THAT(Under("{}", script, {"--allow-host", host}), Prints("yes\nyes\nyes\nyes\n"));
}

TEST_P(PolicyToolsTest, OutputPastTheLimitEndsTheRun) {
  EXPECT_THAT(Under("limits: {max_output: 1K}", "head -c 1024 /dev/zero"),
              Prints(std::string(1024, '\0')));
  const Outcome flood =
      Under("limits: {max_output: 1K}", "trap '' PIPE; yes; sleep 600", {"--max-output", "1M"});
  EXPECT_EQ(flood.exit_code, 137);
  EXPECT_EQ(flood.output.size(), 1024);
  EXPECT_THAT(flood.errors, HasSubstr("output limit of 1 KiB"));
  Command on_terminal = bed().Sandboxed({"yes"}, {"--max-output", "2K"});
  on_terminal.terminal = WindowSize{};
  EXPECT_THAT(Execute(on_terminal).output, HasSubstr("output limit of 2 KiB"));
}

TEST_P(PolicyToolsTest, FilesPastAPolledLimitEndTheRun) {
  const std::string write = "head -c 3M /dev/urandom >";
  const Outcome within = Under("limits: {disk: 5M}", write + "a; ln a b");
  EXPECT_THAT(within, Succeeds());
  EXPECT_THAT(within.errors, HasSubstr("the disk limit is polled"));
  EXPECT_THAT(
      Under("limits: {disk: 2M}", Cat("exec 3>/tmp/a; rm /tmp/a; ", write, "&3; sleep 600")),
      FailsWith("disk limit of 2 MiB"));
  EXPECT_THAT(Under("limits: {disk: 5M}", Cat(write, "a; ", write, "/tmp/b; sleep 600")),
              FailsWith("disk limit of 5 MiB"));
  EXPECT_EQ(Under("{}", write + "a", {"--disk", "1M"}).exit_code, 137);
  EXPECT_THAT(Under("{}", "", {"--disk", "1M", "--mode", "workspace-write"}).errors,
              HasSubstr("does not count"));
}

class HardDiskLimitTest : public PolicyToolsTest {
 protected:
  void SetUp() override {
    PolicyToolsTest::SetUp();
    if (access("/dev/loop-control", W_OK) != 0) GTEST_SKIP() << "there are no loop devices";
  }

  Command InBox(const std::string& script, const std::string& limit) const {
    return bed().Sandboxed(Shell(script), {"--name", "box", "--disk", limit});
  }
};
PICKET_INSTANTIATE(HardDiskLimitTest, std::vector<Variant>{{.starter = Starter::kRoot}});

TEST_P(HardDiskLimitTest, AWritePastItFailsAndRemovingMakesRoom) {
  const Outcome outcome = Under("limits: {disk: 5M}", R"(
    for i in $(seq 200); do : >empty$i; done
    try 'head -c 4M /dev/zero >a'; try 'fallocate -l 2M /tmp/b'; try 'head -c 2M /dev/zero >/tmp/c'
    try 'rm empty* a /tmp/b /tmp/c'; try 'head -c 4M /dev/zero >/tmp/d')");
  EXPECT_THAT(outcome, Prints("yes\nno\nno\nyes\nyes\n"));
  EXPECT_THAT(outcome.errors, AllOf(HasSubstr("No space left"), Not(HasSubstr("polled"))));
  EXPECT_THAT(Execute(bed().Picket({"ls", "--json"})), Prints("[]\n"));
}

TEST_P(HardDiskLimitTest, FilesOutliveTheRunAndAKill) {
  ASSERT_THAT(Execute(InBox("echo one >a; touch -d @1000 a; head -c 3M /dev/zero >/tmp/b", "5M")),
              Succeeds());
  EXPECT_FALSE(bed().state().Exists("sandboxes/box/volume.image"));
  EXPECT_THAT(Execute(InBox("true", "2M")), FailsWith("already take more than 2 MiB"));
  {
    Process killed(InBox("stat -c %Y a; echo two >>a; echo written; sleep 600", "5M"));
    ASSERT_TRUE(killed.Await("1000\nwritten\n"));
    killed.Signal(SIGKILL);
    killed.Finish();
  }
  EXPECT_THAT(Execute(bed().Picket({"diff", "box"})), Prints(HasSubstr("+one\n+two\n")));
  EXPECT_THAT(Execute(bed().Sandboxed(Shell("wc -c </tmp/b"), {"--name", "box"})),
              Prints("3145728\n"));
}

TEST_P(HardDiskLimitTest, AFormatterThatIsKilledStopsTheStart) {
  const auto formatted_by = [this](const std::string& script) {
    Command command = InBox("true", "5M");
    command.argv.insert(command.argv.begin(),
                        {"unshare", "--mount", "sh", "-ec",
                         R"(chmod +x "$0"; mount --bind "$0" /sbin/mke2fs; exec "$@")",
                         bed().outside().Write("formatter", "#!/bin/sh\n" + script)});
    return Execute(command);
  };
  EXPECT_THAT(formatted_by("kill -KILL $$"), FailsWith("mke2fs was killed by SIGKILL"));
  const Outcome unable = formatted_by("exit 1");
  EXPECT_THAT(unable, Succeeds());
  EXPECT_THAT(unable.errors, HasSubstr("the disk limit is polled"));
}

using PolicyToolsCeilingTest = PolicyToolsTest;
PICKET_INSTANTIATE(PolicyToolsCeilingTest, std::vector<Variant>{{.starter = Starter::kRoot}});

TEST_P(PolicyToolsCeilingTest, CheckAndExplainShowWhatItOverrides) {
  bed().outside().Write("etc/picket/policy.yaml",
                        "network: {allow: a.test}\ncommands: {deny: id}\nlimits: {disk: 1G}\n"
                        "secrets: {deny: A}\nworkspace: {readonly_paths: src}");
  const auto capped = [&](Command command) {
    command.argv.insert(command.argv.begin(),
                        {"unshare", "--mount", "sh", "-ec",
                         "mount -t overlay -o \"lowerdir=$0:/etc\" none /etc; exec \"$@\"",
                         bed().outside().Path("etc")});
    return command;
  };
  const std::string policy =
      "network: {allow: [a.test,\n b.test]}\ncommands: {auto_allow: [id, ls]}\nlimits: {disk: 2G}\n"
      "workspace: {writable_paths: [src, docs]}\nsecrets: {expose: A}";
  EXPECT_THAT(
      Each(JsonOf(capped(Tool("check", policy)))["warnings"], "message"),
      ElementsAre(HasSubstr("allow b.test"), HasSubstr("overrides id"), HasSubstr("overrides disk"),
                  HasSubstr("writable_paths src"), HasSubstr("overrides A")));
  EXPECT_THAT(Execute(capped(Tool("explain", policy, {"--command", "id"}))),
              Prints(HasSubstr("/etc/picket/policy.yaml:2")));
}

}  // namespace
}  // namespace picket::test
