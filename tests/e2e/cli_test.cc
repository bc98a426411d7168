// The commands of `picket`, and the life of a sandbox as a user sees it.
#include <csignal>

#include "base/strings.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

using testing::HasSubstr;
using testing::Not;

testing::Matcher<Outcome> ExitsWith(int code, const std::string& message = "") {
  return testing::AllOf(testing::Field("exit_code", &Outcome::exit_code, code),
                        testing::Field("errors", &Outcome::errors, HasSubstr(message)));
}

// The name in the line that says what to type next.
std::string KeptName(const std::string& errors) {
  const std::string before = "`picket diff ";
  const size_t start = errors.find(before);
  if (start == std::string::npos) return "";
  const std::string rest = errors.substr(start + before.size());
  return rest.substr(0, rest.find('`'));
}

class CliTest : public VariantTest {
 protected:
  Outcome Picket(const Words& arguments) const { return Execute(bed().Picket(arguments)); }
  Outcome Script(const std::string& script, const Words& options = {}) const {
    return Execute(bed().Sandboxed(Shell(script), options));
  }
};
PICKET_INSTANTIATE(CliTest, EachStarter());

TEST_P(CliTest, ExplainsItself) {
  EXPECT_THAT(Picket({"--version"}), Prints(testing::StartsWith("picket ")));
  EXPECT_THAT(Picket({"--help"}), Prints(HasSubstr("doctor")));
  EXPECT_THAT(Picket({"run", "--help"}), Prints(HasSubstr("--workspace")));
  EXPECT_THAT(Picket({}), ExitsWith(125, "picket --help"));
  EXPECT_THAT(Picket({"run", "--fast", "--", "true"}), ExitsWith(125, "unknown option --fast"));
}

TEST_P(CliTest, ExitStatusTellsWhatHappened) {
  EXPECT_THAT(Script("exit 42"), ExitsWith(42));
  EXPECT_THAT(Script("kill -TERM $$"), ExitsWith(128 + SIGTERM));
  EXPECT_THAT(Script("sleep 1000", {"--timeout", "200ms"}),
              ExitsWith(124, "timed out after 200ms"));
  EXPECT_THAT(Script("true", {"--timeout", "100s"}), Succeeds());
  EXPECT_THAT(Script("true", {"--ro", "missing"}), ExitsWith(125, "'missing'"));
  bed().workspace().Write("text", "");
  EXPECT_THAT(Execute(bed().Sandboxed({"./text"})), ExitsWith(126, "text"));
  EXPECT_THAT(Execute(bed().Sandboxed({"no-such-program"})), ExitsWith(127, "no-such-program"));
}

TEST_P(CliTest, ARunWithoutChangesSaysAndLeavesNothing) {
  const Outcome outcome = Script("echo a >/tmp/a; echo b >~/b; touch gone; rm gone");
  EXPECT_THAT(outcome, Succeeds());
  EXPECT_EQ(outcome.errors, "");
  EXPECT_THAT(Picket({"ls", "--json"}), Prints("[]\n"));
}

TEST_P(CliTest, ARunWithChangesSaysWhatToTypeNext) {
  const Outcome outcome = Script("echo a >a; echo b >b; exit 3");
  const std::string name = KeptName(outcome.errors);
  EXPECT_EQ(outcome.exit_code, 3);
  EXPECT_EQ(outcome.errors,
            Cat("picket: 2 files changed in the sandbox: review with `picket diff ", name,
                "`, then `picket apply ", name, "` or `picket rm ", name, "`\n"));
  EXPECT_THAT(Picket({"ls"}), Prints(testing::ContainsRegex(name + " +stopped +2 ")));
  EXPECT_THAT(Picket({"rm", "missing", name}), ExitsWith(125, "no sandbox named missing"));
  EXPECT_THAT(Picket({"ls", "--json"}), Prints("[]\n"));
  EXPECT_FALSE(bed().workspace().Exists("a"));
}

TEST_P(CliTest, ANamedSandboxContinuesFromItsFiles) {
  ASSERT_THAT(Script("echo 1 >a; echo 2 >/tmp/b; echo 3 >~/c", {"--name", "one"}), Succeeds());
  EXPECT_THAT(Script("cat a /tmp/b ~/c", {"--name", "one"}), Prints("1\n2\n3\n"));
  EXPECT_THAT(Script("cat a", {"--name", "one", "--mode", "read-only"}), Prints("1\n"));
  EXPECT_THAT(Script("cat /tmp/b", {"--name", "two"}), FailsWith("No such file"));
  EXPECT_THAT(Script("true", {"--name", "one", "--mode", "workspace-write"}),
              ExitsWith(125, "picket apply one"));
  EXPECT_THAT(Script("true", {"--name", "two", "--mode", "workspace-write"}), Succeeds());
  EXPECT_THAT(Script("true", {"--name", "one", "--workspace", bed().outside().path()}),
              ExitsWith(125, "made with the workspace"));
}

TEST_P(CliTest, ARunningSandboxIsListedAndLeftAlone) {
  Process running(bed().Sandboxed(Shell("echo started; cat"), {"--name", "busy"}));
  ASSERT_TRUE(running.Await("started"));
  EXPECT_THAT(Picket({"ls", "--json"}), Prints(HasSubstr(R"("state": "running")")));
  EXPECT_THAT(Picket({"rm", "busy"}), ExitsWith(125, "running"));
  EXPECT_THAT(Script("true", {"--name", "busy"}), ExitsWith(125, "running"));
  EXPECT_THAT(running.Finish(), Succeeds());
  EXPECT_THAT(Picket({"rm", "busy"}), Succeeds());
}

TEST_P(CliTest, AKilledRunLosesNoChangesAndLeavesNoLitter) {
  Process changing(bed().Sandboxed(Shell("echo a >a; echo started; sleep 1000")));
  Process idle(bed().Sandboxed(Shell("echo started; sleep 1000")));
  ASSERT_TRUE(changing.Await("started") && idle.Await("started"));
  for (Process* process : {&changing, &idle}) {
    process->Signal(SIGKILL);
    process->Finish();
  }
  const std::string name = KeptName(Script("true").errors);
  EXPECT_THAT(Picket({"diff", name}), Prints(HasSubstr("+a\n")));
  EXPECT_THAT(Execute(bed().Native({"ls", bed().state().Path("sandboxes")})), Prints(name + "\n"));
  EXPECT_EQ(Script("true").errors, "");
}

TEST_P(CliTest, TheWorkspaceMayBeHomeButNotTheRoot) {
  bed().home().Write("note", "mine\n");
  EXPECT_THAT(Script("cat ~/note", {"--workspace", bed().home().path()}), Prints("mine\n"));
  EXPECT_THAT(Script("cat ~/note"), FailsWith("No such file"));
  EXPECT_THAT(Script("true", {"--workspace", "/"}), ExitsWith(125, "cannot be /"));
  for (const char* guest : {"/tmp", "/usr/src/app"}) {
    EXPECT_THAT(Script("pwd; cat note", {"--workspace", Cat(bed().home().path(), ":", guest)}),
                Prints(Cat(guest, "\nmine\n")));
  }
}

TEST_P(CliTest, StateInsideTheWorkspaceIsHidden) {
  bed().workspace().Write("state/canary", "secret");
  bed().workspace().Write("other/canary", "shown");
  Command command = bed().Sandboxed({"sh", "-c", "cat state/canary other/canary"});
  command.environment["PICKET_STATE_DIR"] = bed().workspace().Path("state");
  EXPECT_EQ(Execute(command).output, "shown");
}

TEST_P(CliTest, ToolchainsUnderHomeRunWithoutTheirCredentials) {
  bed().home().Write(".cargo/bin/tool", "#!/bin/sh\necho tool\n", 0755);
  bed().home().Write(".cargo/credentials.toml", "canary");
  EXPECT_THAT(Script("~/.cargo/bin/tool; touch ~/.cargo/cache; ls ~/.cargo"),
              Prints("tool\nbin\ncache\n"));
  EXPECT_THAT(Script("touch ~/.cargo/bin/new"), FailsWith("Read-only"));
}

TEST_P(CliTest, GitKnowsWhoCommitsAndNothingElse) {
  bed().home().Write(".gitconfig", "[user]\nemail = a@example.com\n[http]\nextraHeader = canary\n");
  EXPECT_THAT(Script("git config --global core.pager cat; git config --list"),
              Prints("user.email=a@example.com\ncore.pager=cat\n"));
}

TEST_P(CliTest, TheEnvironmentAndUserAreAsAsked) {
  Command command = bed().Sandboxed(Shell(R"(echo "$A,$B,$C"; id -u; id -g; touch ~/file)"),
                                    {"--env", "A", "--env", "C=3", "--user", "1234:56"});
  command.environment.insert({{"A", "1"}, {"B", "2"}});
  EXPECT_THAT(Execute(command), Prints("1,,3\n1234\n56\n"));
}

TEST_P(CliTest, TraceAndStatsStayOutOfTheOutput) {
  const Outcome outcome =
      Script("mkdir /tmp/traced; echo out", {"--stats", "--trace", bed().outside().Path("trace")});
  EXPECT_THAT(outcome, Prints("out\n"));
  EXPECT_THAT(outcome.errors, testing::ContainsRegex("\nmkdir(at)? +1 +0 "));
  EXPECT_THAT(bed().outside().Read("trace"), HasSubstr("/tmp/traced"));
  EXPECT_THAT(Script("mkdir /tmp/traced", {"--trace", "-"}), ExitsWith(0, "/tmp/traced"));
  EXPECT_THAT(Script("true", {"--trace", "missing/trace"}), ExitsWith(125, "missing/trace"));
}

TEST_P(CliTest, DoctorPassesHereAndNamesWhatIsMissing) {
  EXPECT_THAT(Picket({"doctor"}), Prints(Not(HasSubstr("failed"))));
  EXPECT_THAT(Picket({"doctor", "--json"}), Prints(HasSubstr(R"("ok": true)")));

  Command alone = bed().Picket({"doctor"});
  alone.argv[0] = bed().outside().Write("picket", ReadFile(alone.argv[0]), 0755);
  const Outcome outcome = Execute(alone);
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(outcome.output, testing::ContainsRegex("failed +sentry .*\n +remedy: "));
}

// The limit is that of a namespace which the test makes, and ends with it.
TEST_P(CliTest, AHostWithoutUserNamespacesGetsTheRemedy) {
  const auto without_namespaces = [](Command command) {
    command.argv.insert(command.argv.begin(),
                        {"unshare", "--map-root-user", "sh", "-ec",
                         R"(echo 0 >/proc/sys/user/max_user_namespaces; exec "$@")", "sh"});
    return Execute(command);
  };
  const Outcome doctor = without_namespaces(bed().Picket({"doctor"}));
  if (doctor.errors.find("Read-only") != std::string::npos)
    GTEST_SKIP() << "/proc/sys is read-only.";
  EXPECT_EQ(doctor.exit_code, 1);
  EXPECT_THAT(doctor.output, HasSubstr("remedy: run `sysctl user.max_user_namespaces="));
  EXPECT_THAT(without_namespaces(bed().Sandboxed({"true"})),
              ExitsWith(125, "sysctl user.max_user_namespaces="));
  EXPECT_THAT(Picket({"ls", "--json"}), Prints("[]\n"));
}

}  // namespace
}  // namespace picket::test
