// Sandboxes that stay up: start, exec, cp, pause, resume, stop, reset, show and gc.

#include <unistd.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "base/strings.h"
#include "tests/support/loopback.h"
#include "tests/support/resident.h"
#include "tests/support/stage.h"

namespace picket::test {
namespace {

using Json = nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// A child that has left its session and lost its parent, and one that has not.
constexpr const char* kFamily = "(setsid sleep 1000 &); sleep 1000 & echo ready; wait";

using StayingTest = ResidentTest;
PICKET_INSTANTIATE(StayingTest, AllVariants());

TEST_P(StayingTest, CommandsShareFilesProcessesAndPorts) {
  bed().workspace().Write("given", "from the host\n");
  ASSERT_THAT(Execute(Starting()), Prints("box\n"));
  EXPECT_THAT(Do("cat given; echo made > made; echo private > /tmp/t"), Prints("from the host\n"));
  EXPECT_THAT(Do("busybox httpd -p 8000 -h /tmp"), Succeeds());
  EXPECT_THAT(Do("busybox wget -qO- 127.0.0.1:8000/t"), Prints("private\n"));
  EXPECT_THAT(Picket({"diff", "box"}), Prints(HasSubstr("+made")));
  EXPECT_THAT(Picket({"apply", "box"}), FailsWith("`picket stop box`"));

  EXPECT_THAT(Picket({"stop", "box"}), Succeeds());
  EXPECT_THAT(Do("true"), FailsWith("is not up"));
  EXPECT_THAT(Picket({"stop", "box"}), Succeeds());
  EXPECT_THAT(Picket({"log", "box"}),
              Prints(AllOf(HasSubstr("| private"), HasSubstr("end  status 0"))));
  EXPECT_THAT(Picket({"log", "box", "--verify"}), Succeeds());
  EXPECT_THAT(Picket({"apply", "box"}), Succeeds());
  EXPECT_EQ(bed().workspace().Read("made"), "made\n");
  ASSERT_THAT(Execute(Starting()), Succeeds());
  EXPECT_THAT(Do("cat /tmp/t"), Prints("private\n"));
  EXPECT_FALSE(Runs("busybox"));
}

TEST_P(StayingTest, APauseHoldsEverythingAndIsNotSeen) {
  ASSERT_THAT(Execute(Starting()), Succeeds());
  Process counter(Inside(
      "trap 'echo seen' CONT; echo ready; until [ -e end ]; do date >> ticks; done; echo done"));
  ASSERT_TRUE(counter.Await("ready"));
  const auto ticks = [&] {
    Picket({"cp", "box:ticks", bed().outside().Path("ticks")});
    return bed().outside().Exists("ticks") ? bed().outside().Read("ticks").size() : 0;
  };
  ASSERT_TRUE(Eventually([&] { return ticks() > 0; }));
  ASSERT_THAT(Picket({"pause", "box"}), Succeeds());
  const size_t at_pause = ticks();
  EXPECT_THAT(Picket({"ls"}), Prints(HasSubstr("paused")));
  EXPECT_THAT(Do("true"), FailsWith("is paused"));
  EXPECT_THAT(Picket({"snapshot", "box", "meanwhile"}), Succeeds());
  EXPECT_EQ(ticks(), at_pause);
  ASSERT_THAT(Picket({"resume", "box"}), Succeeds());
  EXPECT_TRUE(Eventually([&] { return ticks() > at_pause; }));
  EXPECT_THAT(Do("touch end"), Succeeds());
  EXPECT_THAT(counter.Finish(), Prints("ready\ndone\n"));
}

using ExecTest = ResidentTest;
PICKET_INSTANTIATE(ExecTest, EachStarter());

TEST_P(ExecTest, HasStreamsStatusesAndOptions) {
  bed().workspace().Write("sub/plain", "echo no interpreter: \"$@\"\n", 0755);
  bed().workspace().Write("data", "");
  ASSERT_THAT(Execute(Starting({"--env", "A=start", "--env", "B=start"})), Succeeds());
  Command piped = Inside("wc -c; echo errors >&2; exit 7");
  piped.input = std::string(3'000'000, 'x');
  const Outcome outcome = Execute(piped);
  EXPECT_EQ(std::tuple(outcome.exit_code, outcome.output, outcome.errors),
            std::tuple(7, "3000000\n", "errors\n"));
  EXPECT_EQ(Do("head -c 5000000 /dev/zero").output.size(), 5'000'000);
  EXPECT_THAT(
      Do("echo $A $B ${PWD##*/} $(id -u)", {"--env", "B=exec", "--cwd", "sub", "--user", "7"}),
      Prints("start exec sub 7\n"));
  EXPECT_THAT(Picket({"exec", "box", "--", "sub/plain", "x"}), Prints("no interpreter: x\n"));
  EXPECT_THAT(
      Picket({"exec", "box", "--", "echo", std::string(100'000, 'a'), std::string(100'000, 'b')}),
      Succeeds());
  EXPECT_EQ(Do("kill -TERM $$").exit_code, 143);
  EXPECT_EQ(Picket({"exec", "box", "--", "missing"}).exit_code, 127);
  EXPECT_EQ(Picket({"exec", "box", "--", "./data"}).exit_code, 126);
  EXPECT_THAT(Do("true", {"--cwd", "/nowhere"}), FailsWith("cannot enter /nowhere"));
  EXPECT_THAT(Picket({"exec", "other", "--", "true"}), FailsWith("no sandbox named other"));
  EXPECT_THAT(Execute(Starting()), FailsWith("running or in use"));
  EXPECT_THAT(Do("ls /proc/$$/fd | tr '\\n' ' '"), Prints(testing::StartsWith("0 1 2 ")));
}

TEST_P(ExecTest, HasATerminal) {
  ASSERT_THAT(Execute(Starting()), Succeeds());
  Command command = Inside(
      "stty size; read -r word; echo got $word; until [ \"$(stty size)\" = '50 120' ]; do sleep "
      "0.05; done; echo resized; exec tr a-z A-Z");
  command.terminal = {{30, 100}};
  Process shell(command);
  ASSERT_TRUE(shell.Await("30 100"));
  shell.Send("key\r");
  ASSERT_TRUE(shell.Await("got key"));
  shell.Resize({50, 120});
  ASSERT_TRUE(shell.Await("resized"));
  shell.Send("running\r");
  ASSERT_TRUE(shell.Await("RUNNING"));
  shell.Send("\x03");
  EXPECT_EQ(shell.Finish().exit_code, 130);
  EXPECT_THAT(Do("tty", {"--tty"}), Prints(HasSubstr("/dev/pts/")));
  Command piped = Inside("wc -c", {"--tty"});
  piped.input = "no end of line";
  EXPECT_THAT(Execute(piped), Prints(HasSubstr("14")));
}

TEST_P(ExecTest, CancellingEndsItsDescendantsAndNoOthers) {
  ASSERT_THAT(Execute(Starting()), Succeeds());
  ASSERT_THAT(Picket({"exec", "box", "--detach", "--", "tail", "-f", "/dev/null"}), Succeeds());
  for (const int signal : {SIGINT, SIGTERM, SIGKILL}) {
    Process family(Inside(kFamily));
    ASSERT_TRUE(family.Await("ready"));
    ASSERT_TRUE(Eventually([&] { return Runs("sleep"); }));
    family.Signal(signal);
    EXPECT_EQ(family.Finish().exit_code, 128 + signal);
    EXPECT_TRUE(Eventually([&] { return !Runs("sleep"); })) << signal;
  }
  Process deaf(Inside(Cat("trap '' TERM; ", kFamily)));
  ASSERT_TRUE(deaf.Await("ready"));
  deaf.Signal(SIGTERM);
  EXPECT_EQ(deaf.Finish().exit_code, 137);
  EXPECT_TRUE(Runs("tail"));
}

TEST_P(ExecTest, HasLimitsOfItsOwn) {
  ASSERT_THAT(Execute(Starting({"--max-output", "2K"})), Succeeds());
  const Outcome slow = Do(kFamily, {"--timeout", "300ms"});
  EXPECT_EQ(slow.exit_code, 124);
  EXPECT_THAT(slow.errors, HasSubstr("timed out after 300ms"));
  EXPECT_TRUE(Eventually([&] { return !Runs("sleep"); }));
  for (const auto& [option, size] : {std::pair("1K", 1024), std::pair("1M", 2048)}) {
    const Outcome loud = Do("yes", {"--max-output", option});
    EXPECT_THAT(loud, FailsWith("output limit"));
    EXPECT_EQ(loud.output.size(), size);
  }
  EXPECT_THAT(Do("head -c 2048 /dev/zero"), Succeeds());
}

TEST_P(ExecTest, ThePolicyHoldsForEveryCommand) {
  bed().workspace().Write(".env", "hidden\n");
  const std::string policy = bed().outside().Write("p.yaml", R"(
workspace: {hidden_paths: [.env]}
commands: {default: deny, auto_allow: [sh, mkfifo, tee], deny: [id], require_approval: [uname]}
syscalls: {deny: [mknodat]}
secrets: {expose: [SHOWN], deny: [KEPT]}
)");
  Command start = Starting({"--policy", policy});
  start.environment["SHOWN"] = "a-made-up-value";
  ASSERT_THAT(Execute(start), Succeeds());
  EXPECT_EQ(Picket({"exec", "box", "--", "id"}).exit_code, 126);
  EXPECT_THAT(Picket({"exec", "box", "--", "/dev/picket/helper", "stat", "."}),
              FailsWith("denied"));
  EXPECT_THAT(Do("mkfifo fifo"), FailsWith("not permitted"));
  EXPECT_THAT(Do("echo $SHOWN | tee copy"), Prints("[secret:SHOWN]\n"));
  EXPECT_THAT(Do("true", {"--env", "KEPT=x"}), FailsWith("cannot set KEPT"));
  EXPECT_THAT(Picket({"cp", "box:.env", bed().outside().path()}), FailsWith("Permission denied"));
  EXPECT_THAT(Picket({"cp", "box:copy", bed().outside().path()}), Succeeds());
  EXPECT_EQ(bed().outside().Read("copy"), "***************\n");

  Process asking(bed().Picket({"exec", "box", "--", "uname"}));
  Json waiting;
  ASSERT_TRUE(Eventually([&] {
    return !(waiting = Json::parse(Picket({"approvals", "box", "--json"}).output)).empty();
  }));
  EXPECT_THAT(Do("echo meanwhile"), Prints("meanwhile\n"));
  EXPECT_THAT(Picket({"approve", "box", waiting[0]["id"]}), Succeeds());
  EXPECT_THAT(asking.Finish(), Prints("Linux\n"));
}

TEST_P(ExecTest, CopiesTreesBothWaysUpOrStopped) {
  const Scratch& host = bed().outside();
  host.Write("tree/deep/tool", "#!/bin/sh\n", 0750);
  host.Symlink("tree/link", "deep/tool");
  host.Write("canary", "untouched");
  ASSERT_THAT(Execute(Starting()), Succeeds());
  EXPECT_THAT(Picket({"cp", host.Path("tree"), "box:/tmp"}), Succeeds());
  EXPECT_THAT(Do(Cat("cd /tmp/tree; stat -Lc %a link; ln deep/tool twin; chmod u+s twin; ln -s ",
                     host.Path("canary"), " out")),
              Prints("750\n"));
  ASSERT_THAT(Picket({"stop", "box"}), Succeeds());

  EXPECT_THAT(Picket({"cp", "box:/tmp/tree", host.Path("back")}), Succeeds());
  EXPECT_EQ(host.Mode("back/twin"), 0750);
  EXPECT_THAT(Execute(bed().Native({"stat", "-c", "%h", host.Path("back/twin")})), Prints("2\n"));
  EXPECT_THAT(Picket({"cp", "box:/tmp/tree/twin", host.Path("back/out")}),
              FailsWith("neither a regular file"));
  EXPECT_THAT(Picket({"cp", "box:/tmp/tree", host.Path("canary")}), FailsWith("Not a directory"));
  EXPECT_THAT(Execute(bed().Native(Shell(
                  Cat("export PICKET_STATE_DIR=", bed().state().path(), "; for n in 1 2 3; do ",
                      PicketPath(), " cp box:/tmp/tree/twin ", host.path(),
                      "/$n & done; wait; cat ", host.path(), "/[123] | wc -l")))),
              Prints("3\n"));
  EXPECT_EQ(host.Read("canary"), "untouched");
  EXPECT_THAT(Picket({"cp", host.Path("canary"), "box:renamed"}), Succeeds());
  EXPECT_THAT(Picket({"diff", "box", "--stat"}), Prints("added     renamed\n"));
  EXPECT_THAT(Picket({"cp", "box:missing", host.path()}), FailsWith("No such file"));
  EXPECT_THAT(Picket({"cp", host.Path("missing"), "box:"}), FailsWith("No such file"));
  EXPECT_THAT(Picket({"cp", host.Path("canary"), "box:/usr/x"}), FailsWith("Read-only"));
  EXPECT_THAT(Picket({"cp", "a", "b"}), FailsWith("exactly one"));
  EXPECT_THAT(Picket({"ls"}), Prints(HasSubstr("stopped")));
}

TEST_P(ExecTest, ResetDiscardsProcessesAndFilesButNotTheLog) {
  ASSERT_THAT(Execute(Starting({"--disk", "20M"})), Succeeds());
  for (const bool up : {true, false}) {
    ASSERT_THAT(Do("touch made /tmp/made; sleep 1000 &"), Succeeds());
    if (!up) Picket({"stop", "box"});
    ASSERT_THAT(Picket({"reset", "box"}), Succeeds());
    if (!up) Execute(Starting());
    EXPECT_THAT(Do("ls -A . /tmp"), Prints(Not(HasSubstr("made"))));
    EXPECT_FALSE(Runs("sleep"));
  }
  EXPECT_THAT(Picket({"log", "box"}), Prints(AllOf(HasSubstr("touch made"), HasSubstr(" reset"))));
  EXPECT_THAT(Picket({"log", "box", "--verify"}), Succeeds());
}

TEST_P(ExecTest, ExpiryEndsCommandsAndClosesPorts) {
  const uint16_t port = ListenTcp().port;
  ASSERT_THAT(Execute(Starting({"--timeout", "4s", "--publish", Cat(port, ":80")})), Succeeds());
  EXPECT_TRUE(Json::parse(Picket({"show", "box", "--json"}).output)["expires"].is_string());
  EXPECT_NO_THROW(ConnectTcp(port));
  EXPECT_THAT(Do("touch kept; sleep 1000"), FailsWith("has expired"));
  ASSERT_TRUE(Eventually([&] {
    return Picket({"show", "box"}).output.find("timed out") != std::string::npos;
  }));
  EXPECT_ANY_THROW(ConnectTcp(port));
  EXPECT_THAT(Picket({"diff", "box", "--stat"}), Prints(HasSubstr("kept")));
}

TEST_P(ExecTest, AKilledMonitorTakesItsGuestAndLosesNoFile) {
  ASSERT_THAT(Execute(Starting({"--disk", "20M"})), Succeeds());
  Process waiting(Inside("echo kept > kept; echo ready; sleep 1000"));
  ASSERT_TRUE(waiting.Await("ready"));
  ASSERT_EQ(kill(Monitor(), SIGKILL), 0);
  EXPECT_THAT(waiting.Finish(), FailsWith("has stopped"));
  ASSERT_TRUE(Eventually([&] { return Execute(Starting()).exit_code == 0; }));
  EXPECT_THAT(Do("cat kept"), Prints("kept\n"));
}

TEST_P(ExecTest, OneWithoutANameStaysAndALostPolicyIsNoticed) {
  const std::string policy = bed().outside().Write("p.yaml", "{}");
  const std::string printed = Picket({"start", "--policy", policy}).output;
  const std::string name = printed.substr(0, printed.find('\n'));
  EXPECT_THAT(Picket({"exec", name, "--", "touch", "/tmp/kept"}), Succeeds());
  EXPECT_THAT(Picket({"stop", name}), Succeeds());
  const Outcome again = Execute(bed().Sandboxed({"ls", "/tmp/kept"}, {"--name", name}));
  EXPECT_THAT(again, Succeeds());
  EXPECT_THAT(again.errors, HasSubstr("now has no policy"));
}

TEST_P(ExecTest, GcKeepsWhatIsUpOrHasChanges) {
  ASSERT_THAT(Execute(Starting()), Succeeds());
  Execute(bed().Sandboxed({"true"}, {"--name", "idle"}));
  Execute(bed().Sandboxed({"touch", "new"}, {"--name", "changed"}));
  EXPECT_THAT(Picket({"gc"}), Prints(""));
  EXPECT_THAT(Picket({"gc", "--older-than", "1h"}), Prints(""));
  EXPECT_THAT(Picket({"gc", "--older-than", "1ns"}), Prints("removed sandbox idle\n"));
  EXPECT_THAT(Picket({"rm", "box"}), FailsWith("running or in use"));
  EXPECT_THAT(Picket({"rm", "--force", "box"}), Succeeds());
  EXPECT_THAT(Picket({"ls"}), Prints(AllOf(HasSubstr("changed"), Not(HasSubstr("box")))));
}

TEST_P(ExecTest, AnAnonymousOneShowsNothingOfItsCaller) {
  bed().home().Write(".gitconfig", "[user]\nname = caller\n");
  bed().workspace().Write("private", "");
  Command start = Starting({"--anonymous"});
  start.environment["TZ"] = "caller";
  ASSERT_THAT(Execute(start), Succeeds());
  EXPECT_THAT(Do("id -un; pwd; touch mine; ls; echo $TZ; git config user.name || true"),
              Prints("user\n/home/user\nmine\n\n"));
  ASSERT_THAT(Picket({"stop", "box"}), Succeeds());
  EXPECT_THAT(Picket({"apply", "box"}), FailsWith("no folder of yours"));
  EXPECT_EQ(Execute(Starting({"--anonymous", "--host-id", "1900000000"})).exit_code,
            GetParam().starter == Starter::kRoot ? 0 : 125);
}

}  // namespace
}  // namespace picket::test
