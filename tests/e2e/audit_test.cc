// The audit log of `picket run`, the reasons that the guest is given, and the review bundle.

#include <nlohmann/json.hpp>
#include <sstream>

#include "base/strings.h"
#include "tests/support/loopback.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

using Json = nlohmann::json;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr const char* kLog = "sandboxes/work/audit.jsonl";

auto Has(const std::string& field, const Json& value) {
  return testing::ResultOf(
      field, [field](const Json& event) { return event.value(field, Json()).dump(); },
      value.dump());
}

size_t Count(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t at = 0; (at = text.find(part, at)) != std::string::npos; at += part.size()) ++count;
  return count;
}

class AuditTest : public VariantTest {
 protected:
  Outcome Script(const std::string& script, Words options = {}) const {
    options.insert(options.end(), {"--name", "work"});
    return Execute(bed().Sandboxed(Shell(script), options));
  }
  Outcome Picket(const Words& arguments) const { return Execute(bed().Picket(arguments)); }

  std::vector<Json> Events(const std::string& type) const {
    const Outcome log = Picket({"log", "work", "--json"});
    EXPECT_THAT(log, Succeeds());
    std::vector<Json> events;
    std::istringstream lines(log.output);
    for (std::string line; std::getline(lines, line);) {
      if (Json event = Json::parse(line); event["type"] == type) events.push_back(std::move(event));
    }
    return events;
  }

  std::string Captured(const std::string& stream) const {
    std::string text;
    for (const Json& event : Events("output")) {
      if (event["stream"] == stream) text += event["text"].get<std::string>();
    }
    return text;
  }

  Words WithBundle(Words options = {}) const {
    options.insert(options.end(), {"--bundle", bed().outside().Path("bundle")});
    return options;
  }
  std::string Bundled(const std::string& name) const {
    return bed().outside().Read("bundle/" + name);
  }
  Words Policy(const std::string& text) const {
    return {"--policy", bed().outside().Write("policy.yaml", text)};
  }
};
PICKET_INSTANTIATE(AuditTest, EachStarter());

using CommandLogTest = AuditTest;
PICKET_INSTANTIATE(CommandLogTest, AllVariants());

TEST_P(CommandLogTest, HasEachCommandWithItsParentAndItsEnd) {
  bed().workspace().Write("sub/tool", "#!/bin/sh\nexit 3\n", 0755);
  const Outcome outcome = Script(R"(
      (cd sub; ./tool 'a b' '') || true
      sh -c 'kill -TERM $$' || true
      mkfifo /tmp/up; sh -c 'echo >/tmp/up; while :; do read x </tmp/up; done' & read x </tmp/up
      exec false)");
  EXPECT_EQ(outcome.exit_code, 1) << outcome;
  EXPECT_THAT(Events("exec"),
              Contains(AllOf(Has("arguments", Json::array({"/bin/sh", "./tool", "a b", ""})),
                             Has("directory", bed().workspace().Path("sub")), Has("command", 2),
                             Has("parent", 1), Has("verdict", "allow"))));
  EXPECT_THAT(Events("exit"),
              ElementsAre(AllOf(Has("command", 2), Has("ended", "exit"), Has("status", 3)),
                          AllOf(Has("command", 3), Has("ended", "signal"), Has("signal", 15)),
                          AllOf(Has("command", 4), Has("status", 0)),
                          AllOf(Has("command", 1), Has("ended", "exec")),
                          AllOf(Has("command", 6), Has("status", 1)),
                          AllOf(Has("command", 5), Has("ended", "sandbox"))));
  EXPECT_THAT(Events("run"),
              ElementsAre(Has("phase", "start"), AllOf(Has("ended", "exit"), Has("status", 1))));
  EXPECT_THAT(Picket({"log", "work"}),
              Prints(HasSubstr("exec     allow  #2 /bin/sh ./tool 'a b' ''")));
}

TEST_P(AuditTest, CutsLongArgumentsAndSaysSo) {
  ASSERT_THAT(Script("/bin/true $(printf %0100000d 0) last; /bin/true $(seq 50000)"), Succeeds());
  const std::vector<Json> execs = Events("exec");
  ASSERT_EQ(execs.size(), 4);
  EXPECT_THAT(execs[1]["arguments"][1].get<std::string>(), EndsWith("0..."));
  EXPECT_EQ(execs[1]["arguments"][2], "last");
  EXPECT_EQ(execs[3]["arguments"].size() + execs[3]["arguments_left_out"].get<size_t>(), 50001);
}

TEST_P(AuditTest, CapturesOutputAsText) {
  ASSERT_THAT(Script(R"(printf 'one\n\033[2J\303\251\360\237\230\200\377\n'; echo two >&2)"),
              Succeeds());
  EXPECT_EQ(Captured("stdout"), "one\n\\x1b[2J\u00e9\U0001F600\\xff\n");
  EXPECT_EQ(Captured("stderr"), "two\n");
  EXPECT_THAT(Picket({"log", "work"}),
              Prints(AllOf(HasSubstr("stdout  | \\x1b[2J"), Not(HasSubstr("\x1b")))));

  Command on_terminal = bed().Sandboxed({"echo", "three"}, {"--name", "work"});
  on_terminal.terminal = WindowSize{};
  ASSERT_THAT(Execute(on_terminal), Succeeds());
  EXPECT_THAT(Captured("terminal"), StartsWith("three"));
}

TEST_P(AuditTest, KeepsBothEndsOfLongOutput) {
  const Outcome outcome = Script("echo first; head -c 4000000 /dev/zero | tr '\\0' x; echo last");
  const std::string captured = Captured("stdout");
  EXPECT_TRUE(captured.starts_with("first\n") && captured.ends_with("xlast\n"));
  size_t left_out = 0;
  for (const Json& event : Events("output")) left_out += event.value("bytes_left_out", 0);
  EXPECT_GT(left_out, 1'000'000);
  EXPECT_EQ(captured.size() + left_out, outcome.output.size());
}

TEST_P(AuditTest, VerifyFindsEachKindOfEdit) {
  ASSERT_THAT(Script("echo one"), Succeeds());
  ASSERT_THAT(Script("echo two"), Succeeds());
  EXPECT_THAT(Picket({"log", "work", "--verify"}), Prints(HasSubstr("lines verified")));
  const std::string log = bed().state().Read(kLog);
  const size_t second = log.find('\n') + 1;
  const size_t third = log.find('\n', second) + 1;
  for (const auto& [edited, problem] : std::map<std::string, std::string>{
           {std::string(log).replace(log.find("one"), 3, "won"), "breaks at line 1"},
           {log.substr(second), "breaks at line 1"},
           {log.substr(0, second) + log.substr(third), "breaks at line 2"},
           {log.substr(0, second) + "{\"version\":1}\n" + log.substr(second), "breaks at line 3"},
           {log + "{\"version\":1}\n", "are not in the chain"},
           {log + "{\"version\":1}", "is unfinished"}}) {
    const Outcome outcome =
        Picket({"log", "--verify", "--file", bed().outside().Write("edited", edited)});
    EXPECT_THAT(outcome, FailsWith(problem));
    EXPECT_EQ(outcome.exit_code, 1);
  }
}

TEST_P(AuditTest, ContinuesALogThatHasNoChain) {
  ASSERT_THAT(Script("true"), Succeeds());
  bed().state().Write(kLog, "{\"version\":1,\"type\":\"dns\",\"destination\":\"old\"}\n{\"torn");
  EXPECT_THAT(Picket({"log", "work", "--verify"}), FailsWith("has no chain"));
  ASSERT_THAT(Script("true"), Succeeds());
  EXPECT_THAT(Picket({"log", "work", "--verify"}), Succeeds());
  EXPECT_THAT(Events("dns"), ElementsAre(Has("destination", "old")));
  std::string log = bed().state().Read(kLog);
  bed().state().Write(kLog, log.replace(log.find("old"), 3, "new"));
  EXPECT_THAT(Picket({"log", "work", "--verify"}), FailsWith("breaks at line 3"));
}

TEST_P(AuditTest, TheLogOutlivesItsSandbox) {
  ASSERT_THAT(Execute(bed().Sandboxed({"echo", "unnamed"})), Succeeds());
  ASSERT_THAT(Script("echo named"), Succeeds());
  ASSERT_THAT(Picket({"rm", "work"}), Succeeds());
  EXPECT_EQ(Captured("stdout"), "named\n");
  const Json kept = Json::parse(Picket({"log", "--list", "--json"}).output);
  ASSERT_EQ(kept.size(), 2);
  EXPECT_THAT(Picket({"log", kept[0]["name"]}), Prints(HasSubstr("| unnamed")));
  EXPECT_THAT(Picket({"log", "other"}), FailsWith("no sandbox named other"));
}

// The limit is on the size of a file, and so leaves pipes alone.
TEST_P(AuditTest, ALogThatFillsUpStopsTheSandbox) {
  for (const char* flood : {"yes", "while :; do /bin/true; done"}) {
    Command command = bed().Sandboxed(Shell(flood));
    command.argv.insert(command.argv.begin(),
                        {"sh", "-c", "trap '' XFSZ; ulimit -f 200; exec \"$@\" >/dev/null", "sh"});
    const Outcome outcome = Execute(command);
    EXPECT_THAT(outcome, FailsWith("audit.jsonl cannot be written"));
    EXPECT_EQ(outcome.exit_code, 125);
  }
}

TEST_P(AuditTest, ADeniedProcessIsToldWhyWithAndWithoutAGate) {
  const NameServer names;
  const std::string script =
      "getent hosts a.example.com 2>&1 | sed 's/^/own: /'; cat /run/picket/denials";
  const std::string told = "denied looking up a.example.com: ";
  EXPECT_THAT(Script(script),
              Prints(AllOf(StartsWith(Cat("own: picket: ", told, "no network is allowed")),
                           HasSubstr("(rule: default deny). Instead, "),
                           HasSubstr("/run/picket/denials\n" + told))));
  Words options = Policy(
      "network: {allow: ['*.example.com'], deny: [a.example.com],"
      "          hosts: {b.example.com: 127.0.0.1}}");
  options.insert(options.end(), {"--dns", names.Endpoint()});
  const Outcome gated = Script(script, options);
  EXPECT_THAT(gated, Prints(AllOf(StartsWith("own: picket: " + told), HasSubstr("policy.yaml:1"),
                                  HasSubstr("(rule: deny a.example.com)"))));
  EXPECT_EQ(Count(gated.output, told), 2);
  EXPECT_THAT(
      Script("getent hosts b.example.com 2>&1 >/dev/null; cat /run/picket/denials", options),
      Prints(""));
}

TEST_P(AuditTest, ReasonsGoOnlyWhereTheyDoNoHarm) {
  const Outcome outcome = Script(R"(
      cd /tmp; ask() { getent hosts a.example.com || true; }
      printf data | tee both read appended >/dev/null
      ask 2<>both; ask 2<read; ask 2>>appended; ask 2>log; ask 2>&-
      grep -c denied both read appended log)");
  EXPECT_EQ(outcome.output, "both:0\nread:0\nappended:1\nlog:1\n");
  EXPECT_THAT(Execute(bed().Sandboxed({"python3", "-c", R"(
import os, pty, socket, subprocess
def ask(errors): subprocess.run(['getent', 'hosts', 'a.example.com'], stderr=errors)
ours, theirs = socket.socketpair()
ask(theirs); print(ours.recv(14))
master, slave = pty.openpty()
ask(slave); print(os.read(master, 14))
full = os.pipe()[1]
os.write(full, bytes(65536))
ask(full); print('not blocked'))"})),
              Prints("b'picket: denied'\nb'picket: denied'\nnot blocked\n"));
}

TEST_P(AuditTest, AFloodOfDenialsIsAllLoggedButNotAllTold) {
  const Outcome outcome = Execute(bed().Sandboxed({"python3", "-c", R"(
import socket
for port in range(1, 2001):
    with socket.socket() as s: s.connect_ex(('192.0.2.1', port))
print(len(open('/run/picket/denials').readlines())))"},
                                                  {"--name", "work"}));
  EXPECT_THAT(outcome, Prints("256\n"));
  EXPECT_THAT(Count(outcome.errors, "picket: denied"), AllOf(testing::Ge(10), testing::Le(200)));
  EXPECT_EQ(Events("connect").size(), 2000);
}

TEST_P(AuditTest, FollowsAnNpmInstall) {
  if (Execute(bed().Native({"npm", "--version"})).exit_code != 0) GTEST_SKIP() << "no npm";
  bed().workspace().Write("package.json", "{}");
  bed().workspace().Write(
      "package/package.json",
      R"({"name": "greeting", "version": "1.2.3", "scripts": {"postinstall": "touch ran"}})");
  ASSERT_THAT(Script("tar czf /tmp/greeting.tgz package\n"
                     "npm install --offline --no-audit --no-update-notifier /tmp/greeting.tgz",
                     WithBundle()),
              Succeeds());
  const std::vector<Json> events = Events("package");
  const Json greeting = Json::array({"greeting@1.2.3"});
  EXPECT_THAT(events, Contains(AllOf(Has("action", "install"), Has("manager", "npm"),
                                     Has("packages", greeting)))
                          .Times(1));
  EXPECT_THAT(events, Contains(AllOf(Has("path", "package-lock.json"), Has("added", greeting))));
  EXPECT_THAT(events, Contains(AllOf(Has("action", "script"), Has("package", "greeting@1.2.3"),
                                     Has("stage", "postinstall")))
                          .Times(1));
  EXPECT_THAT(Bundled("summary.md"), HasSubstr("- `greeting@1.2.3 postinstall`: `ran sh -c"));
}

TEST_P(AuditTest, FollowsAPipInstall) {
  if (Execute(bed().Native({"python3", "-c", "import pip"})).exit_code != 0)
    GTEST_SKIP() << "no pip";
  const std::string info = "wheel/greeting-2.0.dist-info/";
  bed().workspace().Write(info + "METADATA",
                          "Metadata-Version: 2.1\nName: greeting\nVersion: 2.0\n");
  bed().workspace().Write(info + "WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n");
  bed().workspace().Write(info + "RECORD", "");
  ASSERT_THAT(Script("python3 -m zipfile -c /tmp/greeting-2.0-py3-none-any.whl wheel/*\n"
                     "python3 -m pip install --no-index --disable-pip-version-check "
                     "--target packages /tmp/*.whl"),
              Succeeds());
  EXPECT_THAT(Events("package"),
              ElementsAre(AllOf(Has("action", "install"), Has("manager", "pip"),
                                Has("packages", Json::array({"greeting@2.0"})))));
}

TEST_P(AuditTest, ABundleHasTheEvidenceInEitherMode) {
  const Scratch& workspace = bed().workspace();
  workspace.Write("fixed", "old\n");
  workspace.Write("gone", "x\n");
  workspace.Write("results/stale", "from before\n");
  const std::string commit =
      Execute(bed().Native(Shell("git init -q; git add .; git -c user.name=a -c user.email=a@b "
                                 "commit -qm a; git pack-refs --all; git rev-parse HEAD")))
          .output.substr(0, 40);
  const std::string policy = "artifacts: {capture: [git diff, results/, none, command-log.jsonl]}";
  for (const char* mode : {"review", "workspace-write"}) {
    SCOPED_TRACE(mode);
    Words options = WithBundle(Policy(policy));
    options.insert(options.end(),
                   {"--mode", mode, "--task", "@" + bed().outside().Write("t", "Mend\n")});
    EXPECT_EQ(
        Script(Cat("echo new >fixed; rm gone; echo passed >results/report; ln -s ",
                   bed().outside().Path("t"), " results/link; echo a==1 >requirements.txt\n",
                   "printf 'key: AKIA%016d\\n' 0 >config; ! getent hosts a.example.com; exit 4"),
               options)
            .exit_code,
        4);
    const Json manifest = Json::parse(Bundled("manifest.json"));
    EXPECT_THAT(manifest, AllOf(Has("version", 1), Has("base_commit", commit), Has("status", 4),
                                Has("changed_files", 6), Has("secrets", 1), Has("denials", 1),
                                Has("dependencies", 1), Has("left_out", 2)));
    for (const Json& file : manifest["files"]) {
      EXPECT_TRUE(bed().outside().Exists("bundle/" + file.get<std::string>())) << file;
    }
    EXPECT_EQ(Bundled("task.txt"), "Mend\n");
    EXPECT_EQ(Bundled("policy.yaml"), policy);
    EXPECT_THAT(Execute(bed().Native(
                    {"find", bed().outside().Path("bundle/artifacts"), "!", "-type", "d"})),
                Prints(bed().outside().Path("bundle/artifacts/results/report\n")));
    EXPECT_THAT(Bundled("command-log.jsonl"), HasSubstr(R"(["rm","gone"])"));
    EXPECT_THAT(Bundled("summary.md"), HasSubstr("`config:1`: `looks like an AWS access key`"));
    EXPECT_THAT(Picket({"log", "--verify", "--file", bed().outside().Path("bundle/audit.jsonl")}),
                Prints(HasSubstr(manifest["log_hash"].get<std::string>())));
    const bool applied = mode != std::string("review");
    EXPECT_EQ(Count(Bundled("index.html"), "a copy taken just before the run"), applied ? 1 : 0);
    EXPECT_THAT(Execute(bed().Native({"git", "apply", "--check", applied ? "--reverse" : "--quiet",
                                      bed().outside().Path("bundle/changes.patch")})),
                Succeeds());
    ASSERT_THAT(Picket({"rm", "work"}), Succeeds());
    std::filesystem::remove_all(bed().outside().Path("bundle"));
  }
}

TEST_P(AuditTest, GuestTextStaysTextInABundle) {
  const std::string hostile = "<img src=x onerror=y>`\n# [a](b)\x1b[2J\u202e\u200f\U000e0041";
  Words options = WithBundle(Policy("artifacts: {capture: '*'}\nworkspace: {review_paths: ci}"));
  options.insert(options.end(), {"--env", "TEXT=" + hostile, "--task", "```\n" + hostile});
  ASSERT_THAT(Script(R"(mkdir ci; echo "</td>$TEXT" | tee "$TEXT" "ci/$TEXT"
                        /bin/echo "</pre><script>$TEXT")",
                     options),
              Succeeds());
  const std::string page = Bundled("index.html");
  const std::string summary = Bundled("summary.md");
  EXPECT_THAT(page,
              AllOf(HasSubstr("default-src 'none'"), HasSubstr("&lt;img src=x"),
                    HasSubstr("<mark>\\x1b</mark>[2J"), HasSubstr("Paths to review: 1"),
                    Not(HasSubstr("<img")), Not(HasSubstr("<script")), Not(HasSubstr("</td>"))));
  EXPECT_THAT(summary, AllOf(StartsWith("## Sandboxed run\n\n````text\n```\n"),
                             HasSubstr("- `` <img src=x onerror=y>`\\x0a# [a](b)")));
  const Outcome names = Execute(bed().Native({"ls", "-RN", bed().outside().Path("bundle")}));
  for (const std::string& text : {page, summary, Bundled("output.txt"), Bundled("manifest.json"),
                                  names.output, Picket({"log", "work"}).output}) {
    EXPECT_THAT(text, AllOf(HasSubstr("[2J"), Not(HasSubstr("\x1b")), Not(HasSubstr("\u202e")),
                            Not(HasSubstr("\u200f")), Not(HasSubstr("\U000e0041"))));
  }
}

TEST_P(AuditTest, ABundleFlagsWhatApplyHoldsBackAndSaysWhatItsDiffHides) {
  bed().workspace().Write("main.js", "run()\n");
  Words options = WithBundle({"--ro", bed().outside().MakeDirectory("data")});
  ASSERT_THAT(Script(R"(mkdir sub; echo 'gitdir: ../x' >sub/.git; printf '//\0' >>main.js)"),
              Succeeds());
  const Words policy = Policy("workspace: {review_paths: ['*/Makefile']}");
  options.insert(options.end(), policy.begin(), policy.end());
  ASSERT_THAT(Script("touch sub/Makefile plain; ln -s sub link", options), Succeeds());
  EXPECT_THAT(Bundled("summary.md"),
              AllOf(testing::ContainsRegex("review \\(3\\)\n\n- `link`[^\n]*\n- `sub/.git`[^\n]*\n"
                                           "- `sub/Makefile`"),
                    HasSubstr("`main.js`: modified, +0 -0: `Binary"),
                    HasSubstr("`main.js`: `was text and is now binary"),
                    HasSubstr("Also granted: `--ro /")));
}

TEST_P(AuditTest, TheGuestCannotWriteItsOwnBundle) {
  const Words options = {"--mode", "workspace-write", "--bundle", "a/out"};
  EXPECT_THAT(Script("! touch a/out/index.html; ! rmdir a/out; touch a/other", options),
              Succeeds());
  EXPECT_TRUE(bed().workspace().Exists("a/out/manifest.json"));
  EXPECT_THAT(Script("touch ran", options), FailsWith("it is not empty"));
  EXPECT_FALSE(bed().workspace().Exists("ran"));

  std::filesystem::remove_all(bed().workspace().Path("a"));
  const Outcome moved = Script("mv a b; mkdir -p a/out", options);
  EXPECT_THAT(moved, FailsWith("do not trust what is there"));
  EXPECT_EQ(moved.exit_code, 125);
}

}  // namespace
}  // namespace picket::test
