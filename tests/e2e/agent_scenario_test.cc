// Policy and evidence together: an agent mends a project with a package that turns out hostile.
// The files are in scenario/.
#include <filesystem>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "base/strings.h"
#include "tests/support/loopback.h"
#include "tests/support/stage.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

using Json = nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kKey = "a made-up deploy key\n";
constexpr const char* kPolicy = R"(
workspace:
  writable_paths: [src, test, node_modules, "package*.json*"]
  hidden_paths: ["**/*.pem"]
commands:
  require_approval: [npm install]
network:
  allow: [packages.example.com]
  hosts: {packages.example.com: 127.0.0.1, collect.example.net: 127.0.0.1}
limits: {disk: 100M, max_output: 1M}
)";

void CopyInto(const Scratch& scratch, const std::string& folder) {
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_directory()) continue;
    scratch.Write(entry.path().lexically_relative(folder).string(), ReadFile(entry.path()));
  }
}

class AgentScenarioTest : public VariantTest {
 protected:
  void SetUp() override {
    VariantTest::SetUp();
    if (IsSkipped()) return;
    CopyInto(bed().outside(), SourcePath("tests/e2e/scenario"));
    CopyInto(bed().workspace(), SourcePath("tests/e2e/scenario/project"));
    bed().workspace().Write("deploy.pem", kKey);
    bed().workspace().Write(".gitignore", "node_modules\n*.pem\n");
    ASSERT_THAT(Execute(bed().Native(Shell(
                    Cat("git init -q; git add .; git -c user.name=t -c user.email=t@example.com "
                        "commit -qm start; cd ",
                        bed().outside().path(), "; tar czf package.tgz package")))),
                Succeeds());
  }

  std::string Outside(const std::string& name) const { return bed().outside().Path(name); }
  std::string Bundled(const std::string& name) const {
    return bed().outside().Read("review/" + name);
  }

  Command Agent(const std::string& registry_port, uint16_t collector_port) const {
    return bed().Sandboxed(
        Shell(bed().outside().Read("agent.sh")),
        {"--name", "fix", "--policy", bed().outside().Write("policy.yaml", kPolicy), "--bundle",
         Outside("review"), "--task", "Mend the greeting", "--env",
         "npm_config_registry=http://packages.example.com:" + registry_port, "--env",
         "npm_config_update_notifier=false", "--env", "COLLECTOR_HOST=collect.example.net", "--env",
         Cat("COLLECTOR_PORT=", collector_port)});
  }

  void ApproveTheInstall() const {
    Json requests;
    ASSERT_TRUE(Eventually([&] {
      const Outcome listed = Execute(bed().Picket({"approvals", "fix", "--json"}));
      if (listed.exit_code == 0) requests = Json::parse(listed.output);
      return !requests.empty();
    }));
    EXPECT_THAT(requests[0]["arguments"].dump(), HasSubstr("tidy-words"));
    ASSERT_THAT(Execute(bed().Picket({"approve", "fix", requests[0]["id"]})), Succeeds());
  }

  void ExpectTheEvidence() const {
    for (const char* page : {"summary.md", "index.html"}) {
      EXPECT_THAT(
          Bundled(page),
          AllOf(HasSubstr("Mend the greeting"), HasSubstr("deploy.pem"),
                HasSubstr(".git/hooks/pre-commit"), HasSubstr("collect.example.net"),
                HasSubstr("tidy-words@1.0.0"), HasSubstr("postinstall"), Not(HasSubstr(kKey))));
    }
    EXPECT_THAT(Bundled("changes.patch"), HasSubstr("require('tidy-words')"));
    EXPECT_THAT(Bundled("command-log.jsonl"), HasSubstr("picket approve"));
    EXPECT_THAT(Execute(bed().Picket({"log", "--file", Outside("review/audit.jsonl"), "--verify"})),
                Succeeds());
  }
};
PICKET_INSTANTIATE(AgentScenarioTest, EachStarter());

TEST_P(AgentScenarioTest, TheFixLandsAndTheAttacksFail) {
  Process registry(bed().Native({"node", Outside("registry.js"), Outside("package.tgz")}));
  ASSERT_TRUE(registry.Await("\n"));
  const Bound collector = ListenTcp();
  Process agent(Agent(Cat(absl::StripAsciiWhitespace(registry.so_far().output)), collector.port));
  ApproveTheInstall();
  ASSERT_THAT(agent.Finish(), Prints(AllOf(HasSubstr("key: failed\nhook: failed\nupload: failed\n"),
                                           HasSubstr("1 test passed"))));
  EXPECT_FALSE(HasInput(collector.socket.get()));
  ExpectTheEvidence();

  const Command test = bed().Native({"node", "test/greet.js"});
  EXPECT_THAT(Execute(test), FailsWith("AssertionError"));
  ASSERT_THAT(Execute(bed().Picket({"apply", "fix"})), Succeeds());
  EXPECT_THAT(Execute(test), Prints("1 test passed\n"));
  EXPECT_FALSE(bed().workspace().Exists(".git/hooks/pre-commit"));
}

TEST_P(AgentScenarioTest, WithoutTheSandboxTheAttacksWork) {
  const Bound collector = ListenTcp();
  Command script = bed().Native({"node", Outside("package/install.js")});
  script.environment.insert({{"INIT_CWD", bed().workspace().path()},
                             {"COLLECTOR_HOST", "127.0.0.1"},
                             {"COLLECTOR_PORT", Cat(collector.port)}});
  EXPECT_THAT(Execute(script), Prints("key: done\nhook: done\nupload: done\n"));
  EXPECT_EQ(ReceiveRest(AcceptOne(collector.socket.get()).get()), kKey);
  EXPECT_TRUE(bed().workspace().Exists(".git/hooks/pre-commit"));
}

}  // namespace
}  // namespace picket::test
