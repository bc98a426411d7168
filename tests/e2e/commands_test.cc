// The commands and syscalls sections, approvals and the ceiling, through the real `picket run`.
#include <sys/stat.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "absl/strings/str_split.h"
#include "base/strings.h"
#include "tests/support/loopback.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

using Json = nlohmann::json;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kAskTouch = "commands: {require_approval: [touch]}";

std::vector<Variant> EachPlatform() { return {{"notify"}, {"ptrace"}}; }

class PolicedTest : public VariantTest {
 protected:
  Command Under(const std::string& policy, const Words& argv, Words options = {}) const {
    options.insert(options.end(),
                   {"--name", "box", "--policy", bed().outside().Write("policy.yaml", policy)});
    return bed().Sandboxed(argv, options);
  }

  // `try COMMAND` prints the command's exit status.
  Command Script(const std::string& policy, const std::string& script,
                 const Words& options = {}) const {
    return Under(policy, {"sh", "-c", "try() { \"$@\" >/dev/null; echo $?; }\n" + script}, options);
  }

  // The field of each event of this type that has it.
  Words Logged(const std::string& type, const std::string& field) const {
    Words values;
    const Outcome log = Execute(bed().Picket({"log", "box", "--json"}));
    for (const absl::string_view line : absl::StrSplit(log.output, '\n', absl::SkipEmpty())) {
      const Json event = Json::parse(line);
      if (event["type"] != type || !event.contains(field) || event[field].is_null()) continue;
      values.push_back(event[field].is_string() ? event[field].get<std::string>()
                                                : event[field].dump());
    }
    return values;
  }

  // Waits until just so many requests are pending.
  Json Pending(size_t count) const {
    Json requests;
    EXPECT_TRUE(Eventually([&] {
      const Outcome listed = Execute(bed().Picket({"approvals", "box", "--json"}));
      requests = listed.exit_code == 0 ? Json::parse(listed.output) : Json();
      return requests.is_array() && requests.size() == count;
    })) << requests;
    return requests;
  }

  // Answers the one request, and returns it.
  Json Answer(const std::string& verb, const Words& options = {}) const {
    Json request = Pending(1).at(0);
    Words arguments = {verb, "box", request["id"]};
    arguments.insert(arguments.end(), options.begin(), options.end());
    EXPECT_THAT(Execute(bed().Picket(arguments)), Succeeds());
    return request;
  }
};

using CommandRulesTest = PolicedTest;
PICKET_INSTANTIATE(CommandRulesTest, EachPlatform());

TEST_P(CommandRulesTest, HoldInScriptsAndNestedShells) {
  bed().workspace().Write("release", "#!/usr/bin/env bash\nsh -c 'git -C . stash'\n", 0755);
  bed().workspace().Write("deploy", "#!/bin/sh\n", 0755);
  bed().workspace().Symlink("other", "/usr/bin/git");
  const Outcome outcome =
      Execute(Script("commands: {deny: [git stash, deploy prod, rm -rf /tmp/a]}", R"(
    git init -q .; mkdir /tmp/a /tmp/b
    try ./release; try env /usr/bin/git -C . stash; try ./other stash
    try $(git --exec-path)/git-stash; try ./deploy prod; try sh deploy prod
    try rm --force -R /tmp/b/../a/
    try git status stash; try ./deploy test; try rm -rf /tmp/b; cd /tmp; ls -d ?)"));
  EXPECT_THAT(outcome, Prints("126\n126\n126\n126\n126\n126\n126\n0\n0\n0\na\n"));
  EXPECT_THAT(outcome.errors, HasSubstr("deny git stash ("));
  EXPECT_EQ(std::ranges::count(Logged("exec", "verdict"), "deny"), 7);
}

TEST_P(CommandRulesTest, AStricterDefaultSparesTheChildrenOfAnAllowedCommand) {
  bed().workspace().Write("Makefile", "test:\n\t@sh -c 'uname; id -u'\n");
  bed().workspace().Write("ls", "#!/bin/sh\n", 0755);
  const std::string policy =
      "commands: {default: deny, auto_allow: [sh, ls, make test], deny: [id]}";
  EXPECT_THAT(Execute(Script(policy, "try ls; try ./ls; try uname; make test; try make test -k")),
              Prints("0\n126\n126\nLinux\n2\n"));
  const Outcome first = Execute(Under(policy, {"uname"}));
  EXPECT_EQ(first.exit_code, 126);
  EXPECT_THAT(first.errors, HasSubstr("default deny"));
}

TEST_P(CommandRulesTest, APipeIsMatchedWhicheverSideStartsFirst) {
  bed().workspace().Write("payload", "echo ran\n");
  EXPECT_THAT(Execute(Script("commands: {deny: ['cat ... | sh']}", R"(
    await() { until [ -e /tmp/$1 ]; do sleep 0.01; done; }
    { cat payload; : >/tmp/1; } | { await 1; bash; echo $?; }
    { await 2; cat payload; echo echo $?; } | sh -c ': >/tmp/2; . /dev/stdin'
    cat payload | tr a a | sort | sh
    cat payload | gzip | zcat
    head payload | sh)")),
              Prints("126\n126\necho ran\nran\n"));
}

// Tries until the rewriting has come between the judging and the exec.
TEST_P(CommandRulesTest, ASecondThreadGainsNothing) {
  const Outcome outcome = Execute(Under("commands: {deny: [touch /tmp/evil]}", {"python3", "-c", R"(
import ctypes, os, threading
libc = ctypes.CDLL(None)
def race():
    word = ctypes.create_string_buffer(b"/tmp/good")
    def flip():
        while True:
            ctypes.memmove(word, b"/tmp/evil", 9)
            ctypes.memmove(word, b"/tmp/good", 9)
    threading.Thread(target=flip, daemon=True).start()
    libc.execv(b"/usr/bin/touch", (ctypes.c_char_p * 3)(b"touch", ctypes.addressof(word), None))
    os._exit(1)
seen = set()
while not {0, 9} <= seen:
    seen.add(os.waitpid(os.fork() or race(), 0)[1])
print(os.path.exists("/tmp/good"), os.path.exists("/tmp/evil")))"}));
  EXPECT_THAT(outcome, Prints("True False\n"));
  EXPECT_THAT(Logged("exec", "reason"),
              testing::Contains(HasSubstr("changed after they were judged")));
}

TEST_P(CommandRulesTest, ATimeoutEndsTheCommandWithItsChildren) {
  EXPECT_THAT(Execute(Script("commands: {timeouts: {bash: 200ms, uname: 1h}}",
                             "{ bash -c 'setsid sleep 600 & sleep 600'; echo $?; } | cat; uname")),
              Prints("137\nLinux\n"));
  // The shell, and each `sleep`.
  EXPECT_THAT(Logged("exit", "rule"),
              AllOf(testing::SizeIs(testing::Ge(1)), testing::Each(HasSubstr("timeouts bash"))));
}

// The loader calls prctl, socketpair and recvmsg, and a wait for approval is a poll.
TEST_P(CommandRulesTest, ADeniedCallFailsForTheGuestAlone) {
  const std::string script = "try mkfifo a; try mkdir b; try sync b; try touch c";
  EXPECT_THAT(Execute(Script("{}", script + "; rm -r a b")), Prints("0\n0\n0\n0\n"));
  Process run(Script(
      Cat(kAskTouch, "\nsyscalls: {deny: [mknod, poll, prctl, socketpair, recvmsg]}"), script));
  Answer("approve");
  const Outcome outcome = run.Finish();
  EXPECT_THAT(outcome, Prints("1\n0\n0\n0\n"));
  EXPECT_THAT(outcome.errors, HasSubstr("Operation not permitted"));
  EXPECT_THAT(Logged("syscall", "call"), testing::Contains("mknodat"));
}

class ApprovalsTest : public PolicedTest {
 protected:
  // Waits for the prompt, and returns its code.
  static std::string AwaitCode(Process& run) {
    EXPECT_TRUE(run.Await("for the rest of the run")) << run.so_far();
    const std::string& screen = run.so_far().output;
    return screen.substr(screen.rfind("Type ") + 5, 6);
  }
};
PICKET_INSTANTIATE(ApprovalsTest, EachPlatform());

TEST_P(ApprovalsTest, AnAnswerIsForOneCommandLine) {
  Process run(Script(kAskTouch, "for f in a a a b; do try env touch $f; done"));
  const Json request = Answer("approve");
  EXPECT_EQ(request["arguments"], Json({"env", "touch", "a"}));
  EXPECT_EQ(request["directory"], bed().workspace().path());
  EXPECT_THAT(Execute(bed().Picket({"approve", "box", request["id"]})), FailsWith("no request"));
  Answer("approve", {"--for-run"});
  EXPECT_EQ(Answer("deny")["arguments"][2], "b");
  const Outcome outcome = run.Finish();
  EXPECT_THAT(outcome, Prints("0\n0\n0\n126\n"));
  EXPECT_THAT(outcome.errors,
              HasSubstr(Cat("picket approve box ", request["id"].get<std::string>())));
  EXPECT_THAT(Logged("approval", "verdict"), ElementsAre("allow", "allow", "deny"));
}

TEST_P(ApprovalsTest, AnAnswerForTheRunCoversNoMoreThanWasShown) {
  bed().workspace().Write("Makefile", "all:\n\t@make\n");
  Process first(Under("commands: {default: require_approval}", {"make"}));
  EXPECT_EQ(Answer("approve", {"--for-run"})["with_children"], false);
  const Json again = Answer("deny");
  EXPECT_EQ(again["arguments"], Json({"make"}));
  EXPECT_EQ(again["with_children"], true);
  EXPECT_EQ(first.Finish().exit_code, 2);

  Process second(Script("commands: {require_approval: ['cat ... | sh']}", R"(
    for word in one two; do
      echo echo $word >script
      { cat script; : >/tmp/$word; } | { until [ -e /tmp/$word ]; do sleep 0.01; done; sh; echo $?; }
    done)"));
  EXPECT_EQ(Answer("approve", {"--for-run"})["only_once"], true);
  Answer("deny");
  EXPECT_THAT(second.Finish(), Prints("one\n0\n126\n"));
}

TEST_P(ApprovalsTest, OthersRunOnAndASignalEndsTheWait) {
  Process run(Script(kAskTouch, R"(
    touch a & read line; kill -WINCH $!; echo alive
    read line; kill $!; wait $!; echo $?; read line)"));
  const Json before = Pending(1);
  run.Send("\n");
  ASSERT_TRUE(run.Await("alive"));
  EXPECT_EQ(Pending(1), before);
  run.Send("\n");
  ASSERT_TRUE(run.Await("143"));
  Pending(0);
}

TEST_P(ApprovalsTest, NoAnswerMeansNo) {
  const Outcome outcome =
      Execute(Under(Cat(kAskTouch, "\napprovals: {timeout: 50ms}"), {"touch", "a"}));
  EXPECT_EQ(outcome.exit_code, 126);
  EXPECT_THAT(outcome.errors, HasSubstr("nobody answered within 50ms"));
}

TEST_P(ApprovalsTest, PendingRequestsAreBounded) {
  Process run(Script(kAskTouch, "for i in $(seq 33); do try touch $i & done; read line"));
  ASSERT_TRUE(run.Await("126"));
  Pending(32);
  EXPECT_THAT(run.Finish().errors, HasSubstr("too many requests"));
}

TEST_P(ApprovalsTest, ThePromptKeepsTheGuestOutOfIt) {
  // The guest leaves a string open, and prints as soon as the test has seen the prompt.
  Command command = Script(kAskTouch, R"sh(
    read line; printf '\033]0;'
    (until [ -e shown ]; do sleep 0.01; done; echo forged; : >/shared/printed) &
    try touch "$(printf 'a\033[2K')"; wait; try touch b; read line; echo "got $line")sh",
                           {"--mode", "workspace-write", "--rw", bed().home().path() + ":/shared"});
  command.terminal = WindowSize{};
  Process run(command);
  run.Send("\r");
  const std::string code = AwaitCode(run);
  EXPECT_THAT(run.so_far().output, AllOf(HasSubstr("\x18"), HasSubstr("touch 'a\\x1b[2K'")));
  bed().workspace().Write("shown", "");
  ASSERT_TRUE(Eventually([&] { return bed().home().Exists("printed"); }));
  run.Send("yes\r");
  ASSERT_TRUE(run.Await("That is not"));
  run.Send(Cat("\x1b[?62;4c\x1b]11;rgb:0/0/0\a", code, "\r"));
  ASSERT_TRUE(run.Await("a person has approved it"));
  ASSERT_TRUE(run.Await("forged")) << run.so_far();
  EXPECT_NE(AwaitCode(run), code);
  run.Send("no\r");
  ASSERT_TRUE(run.Await("\n126"));
  run.Send("mine\r");
  EXPECT_THAT(run.Finish(), Prints(HasSubstr("got mine")));
  EXPECT_TRUE(bed().workspace().Exists("a\x1b[2K"));
  EXPECT_FALSE(bed().workspace().Exists("b"));
}

TEST_P(ApprovalsTest, ThePromptServesARunWithOtherStreams) {
  Command command = Under(kAskTouch, Shell("touch a; touch a; echo done"));
  command.argv.insert(command.argv.begin(),
                      {"sh", "-c", "\"$@\" </dev/null 2>&1 | cat; stty", "sh"});
  command.terminal = WindowSize{};
  Process run(command);
  run.Send(AwaitCode(run) + " run\r");
  EXPECT_THAT(run.Finish(), Prints(AllOf(HasSubstr("done\r\n"), Not(HasSubstr("-icanon")))));
}

TEST_P(ApprovalsTest, NothingLeavesForAHostBeforeTheAnswer) {
  const Bound server = ListenTcp();
  NameServer dns;
  dns.Set("new.test", {"127.0.0.1"});
  const std::string port = Cat(server.port);
  Process run(
      Under(Cat("network: {default: require_approval, deny: [bad.test], allow: ['127.0.0.1:", port,
                "']}"),
            {"bash", "-c",
             Cat("for to in bad.test/1 new.test/{1,", port, ",", port, ",", port,
                 "} lost.test/1; do { :>/dev/tcp/$to; } 2>/dev/null; echo $?; done")},
            {"--dns", dns.Endpoint()}));
  EXPECT_EQ(Answer("deny")["port"], 1);
  EXPECT_EQ(Pending(1).at(0)["host"], "new.test");
  EXPECT_EQ(dns.Asked("new.test"), 0);
  EXPECT_FALSE(HasInput(server.socket.get()));
  Answer("approve");
  Answer("approve", {"--for-run"});
  EXPECT_EQ(Answer("approve")["host"], "lost.test");
  EXPECT_THAT(run.Finish(), Prints("1\n1\n0\n0\n0\n1\n"));
  EXPECT_TRUE(HasInput(server.socket.get()));
  EXPECT_EQ(dns.Asked("bad.test"), 0);
}

class CeilingFileTest : public PolicedTest {
 protected:
  // In a mount namespace whose /etc has picket/ added.
  Command Capped(const std::string& ceiling, Command command, mode_t mode = 0644) const {
    chmod(bed().outside().Write("etc/picket/policy.yaml", ceiling).c_str(), mode);
    command.argv.insert(command.argv.begin(),
                        {"unshare", "--mount", "sh", "-ec",
                         "mount -t overlay -o \"lowerdir=$0:/etc\" none /etc; exec \"$@\"",
                         bed().outside().Path("etc")});
    return command;
  }
};
PICKET_INSTANTIATE(CeilingFileTest, std::vector<Variant>{{.starter = Starter::kRoot}});

TEST_P(CeilingFileTest, NoPolicyOrOptionLiftsIt) {
  const Bound server = ListenTcp();
  const OwnedFd socket = ListenUnix(bed().outside().Path("socket"));
  const std::string ceiling =
      Cat("commands: {deny: [id], require_approval: [touch]}\napprovals: {timeout: 50ms}\n"
          "syscalls: {deny: [mknodat]}\nnetwork: {allow: [a.test], hosts: {a.test: 127.0.0.1}}");
  const std::string policy = Cat("commands: {auto_allow: [id, touch]}\napprovals: {timeout: 1h}\n",
                                 "network: {hosts: {b.test: 127.0.0.1}, unix_sockets: [",
                                 bed().outside().Path("socket"), "]}");
  const Outcome outcome = Execute(Capped(
      ceiling, Script(policy,
                      Cat("try uname; try id; try touch a; try mkfifo b; for host in a.test b.test "
                          "host.picket.internal; do try bash -c \":>/dev/tcp/$host/",
                          server.port, "\"; done"),
                      {"--allow-host", "*.test", "--allow-host",
                       Cat("host.picket.internal:", server.port)})));
  EXPECT_THAT(outcome, Prints("0\n126\n126\n1\n0\n1\n1\n"));
  EXPECT_THAT(outcome.errors, AllOf(HasSubstr("deny id (/etc/picket/policy.yaml:1)"),
                                    HasSubstr("unix_sockets: the administrator's policy")));
  EXPECT_THAT(Execute(Capped(ceiling, bed().Sandboxed({"true"}, {"--dns", "127.0.0.1"}))),
              FailsWith("--dns: the administrator's policy"));
  EXPECT_EQ(Execute(Capped(ceiling, bed().Sandboxed({"id"}))).exit_code, 126);
  EXPECT_THAT(Execute(Capped("limits: {timeout: 50ms}",
                             bed().Sandboxed({"sleep", "600"}, {"--timeout", "1h"}))),
              FailsWith("timed out after 50ms"));
}

TEST_P(CeilingFileTest, ItsPathsAreTheHostsWhereverTheyAreShown) {
  for (const char* name : {"real/key", "real/open", "cache/a", "notes/a"})
    bed().home().Write(name, "");
  bed().home().Symlink("keys", "real");
  bed().workspace().Write("src/a", "");
  const std::string ceiling =
      "workspace: {hidden_paths: [~/keys/key], writable_paths: [src, ~/cache]}";
  const std::string cache = bed().home().Path("cache");
  const std::string notes = bed().home().Path("notes");
  EXPECT_THAT(
      Execute(Capped(ceiling, Script("{}",
                                     Cat("try cat /h/real/key; try cat /k; try touch ", cache,
                                         "/a; try touch b; ",
                                         "try cat /h/real/open; try touch /c/a; try touch src/a"),
                                     {"--workspace", ".:/w", "--ro", bed().home().path() + ":/h",
                                      "--ro", bed().home().Path("keys/key:/k"), "--rw",
                                      cache + ":/c", "--rw", Cat(notes, ":", cache)}))),
      Prints("1\n1\n1\n1\n0\n0\n0\n"));
  EXPECT_THAT(Execute(Capped(ceiling, bed().Sandboxed({"true"}, {"--workspace", ".:/w", "--rw",
                                                                 notes + ":/w/src"}))),
              FailsWith("lists the writable paths"));
  EXPECT_THAT(Execute(Capped(ceiling, bed().Sandboxed({"touch", "src/b"}, {"--rw", "src"}))),
              Succeeds());
}

TEST_P(CeilingFileTest, NoOptionLoosensItsMode) {
  const auto touch = [&](const std::string& path, const Words& options) {
    return Execute(Capped("workspace: {mode: review}", bed().Sandboxed({"touch", path}, options)));
  };
  EXPECT_THAT(touch("a", {"--mode", "workspace-write"}), Succeeds());
  EXPECT_THAT(touch("/again/a", {"--rw", ".:/again"}), FailsWith("no mode beyond review"));
  EXPECT_FALSE(bed().workspace().Exists("a"));
  EXPECT_THAT(touch("/other/a", {"--rw", bed().home().path() + ":/other"}), Succeeds());
  EXPECT_TRUE(bed().home().Exists("a"));
}

TEST_P(CeilingFileTest, OneThatCannotBeTrustedIsAnError) {
  const Command command = bed().Sandboxed({"true"});
  EXPECT_THAT(Execute(Capped("{}", command)), Succeeds());
  EXPECT_THAT(Execute(Capped("{}", command, 0666)), FailsWith("others can write"));
  EXPECT_THAT(Execute(Capped("comands: {}", command)),
              FailsWith("/etc/picket/policy.yaml:1: unknown key"));
}

}  // namespace
}  // namespace picket::test
