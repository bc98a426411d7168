// Standard streams, signals and the terminal, as they pass through the monitor.
#include <fcntl.h>
#include <poll.h>

#include <csignal>

#include "base/strings.h"
#include "sandbox/pipe.h"
#include "tests/support/must.h"
#include "tests/support/stage.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

using testing::HasSubstr;

class StreamsTest : public VariantTest {
 protected:
  // A native script, in which `run` is `picket run`.
  Command Around(const std::string& script) const {
    return bed().Native({"bash", "-c", R"(run() { "$0" run "$@"; }; )" + script, PicketPath()});
  }

  static Command OnTerminal(Command command) {
    command.terminal = WindowSize{30, 100};
    return command;
  }

  // A native shell with job control, in which $P is `picket`.
  Command InteractiveShell() const {
    Command command = OnTerminal(bed().Native({"bash", "--norc", "--noediting", "-i"}));
    command.environment.insert({{"PS1", "host> "}, {"P", PicketPath()}});
    return command;
  }
};
PICKET_INSTANTIATE(StreamsTest, EachStarter());

TEST_P(StreamsTest, LargeBinaryStreamsArriveWhole) {
  Command command = bed().Sandboxed({"cat"});
  for (uint32_t i = 0; i < 8'000'000; ++i) command.input += static_cast<char>(i * i >> 7);
  const Outcome outcome = Execute(command);
  EXPECT_EQ(outcome.exit_code, 0);
  EXPECT_TRUE(outcome.output == command.input);
}

TEST_P(StreamsTest, OutputAndErrorsStayApartOrInOrder) {
  const Outcome apart = Execute(bed().Sandboxed(Shell("echo out; echo err >&2")));
  EXPECT_EQ(apart.output, "out\n");
  EXPECT_EQ(apart.errors, "err\n");
  std::string expected;
  for (int i = 1; i <= 500; ++i) expected += Cat("o", i, "\ne", i, "\n");
  EXPECT_THAT(
      Execute(Around("run -- sh -c 'for i in $(seq 500); do echo o$i; echo e$i >&2; done' 2>&1")),
      Prints(expected));
}

TEST_P(StreamsTest, TheGuestNeverHoldsTheCallersFiles) {
  bed().outside().Write("log", "earlier\n");
  const std::string log = bed().outside().Path("log");
  EXPECT_THAT(
      Execute(Around("run -- sh -c 'test -p /dev/stdout && echo new >/dev/stdout' >>" + log)),
      Succeeds());
  EXPECT_EQ(bed().outside().Read("log"), "earlier\nnew\n");
}

TEST_P(StreamsTest, AReaderThatLeavesGivesSigpipe) {
  const Outcome outcome = Execute(Around("run -- yes | head -1; echo ${PIPESTATUS[0]}"));
  EXPECT_THAT(outcome, Prints("y\n141\n"));
  EXPECT_EQ(outcome.errors, "");
}

TEST_P(StreamsTest, ClosedStreamsAreHandled) {
  EXPECT_THAT(Execute(Around("run -- wc -c <&-")), Prints("0\n"));
  EXPECT_THAT(Execute(Around("run -- true <&- >&- 2>&-")), Succeeds());
  EXPECT_THAT(Execute(Around("run -- echo lost >&-")),
              FailsWith("cannot write to standard output"));
}

TEST_P(StreamsTest, UnreadInputIsLeftForTheNextCommand) {
  bed().workspace().Write("lines", "1\n2\n3\n");
  EXPECT_THAT(Execute(Around("{ run -- true; run -- sh -c 'read x; echo got $x'; cat; } <lines")),
              Prints("got 1\n2\n3\n"));
}

TEST_P(StreamsTest, AnOpenInputDoesNotHoldUpTheExit) {
  const sandbox::Pipe silent = Must(sandbox::MakePipe(), "pipe");
  Command command = bed().Sandboxed({"echo", "done"});
  command.descriptors[0] = silent.reader.get();
  EXPECT_THAT(Execute(command), Prints("done\n"));
  EXPECT_EQ(fcntl(silent.reader.get(), F_GETFL) & O_NONBLOCK, 0);
}

TEST_P(StreamsTest, AStalledReaderHoldsUpNeitherTheTimeoutNorASignal) {
  for (const bool by_timeout : {true, false}) {
    const sandbox::Pipe stalled = Must(sandbox::MakePipe(), "pipe");
    Command command = bed().Sandboxed({"yes"}, by_timeout ? Words{"--timeout", "1s"} : Words{});
    command.descriptors = {{1, stalled.writer.get()}, {2, stalled.writer.get()}};
    Process process(command);
    if (!by_timeout) {
      pollfd room{stalled.writer.get(), POLLOUT};
      ASSERT_TRUE(Eventually([&] { return poll(&room, 1, 0) == 0; }));
      process.Signal(SIGTERM);
    }
    EXPECT_EQ(process.Finish().exit_code, by_timeout ? 124 : 128 + SIGTERM);
  }
}

TEST_P(StreamsTest, SignalsReachTheCommand) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2}) {
    Process process(bed().Sandboxed(
        Shell(Cat("trap 'echo caught; exit 9' ", number, "; echo ready; sleep 1000 & wait"))));
    ASSERT_TRUE(process.Await("ready\n"));
    process.Signal(number);
    const Outcome outcome = process.Finish();
    EXPECT_EQ(outcome.exit_code, 9) << number;
    EXPECT_EQ(outcome.output, "ready\ncaught\n");
  }
}

TEST_P(StreamsTest, NohupIsRespected) {
  Command command = bed().Sandboxed(Shell("kill -HUP $$; echo ready; cat"));
  command.argv.insert(command.argv.begin(), "nohup");
  Process process(command);
  ASSERT_TRUE(process.Await("ready\n"));
  process.Signal(SIGHUP);
  process.Send("alive\n");
  EXPECT_THAT(process.Finish(), Prints("ready\nalive\n"));
}

TEST_P(StreamsTest, AnInteractiveRunHasATerminalLikeTheCallers) {
  Process process(OnTerminal(
      Around("stty erase ^H; before=$(stty -g); run --env B=$before -- sh -c "
             "'test $(stty -g) = $B && stty size; read x; echo got $x; stty -echo; kill -KILL $$'; "
             "test $(stty -g) = $before && echo restored")));
  ASSERT_TRUE(process.Await("30 100\r\n"));
  process.Send("word\r");
  EXPECT_THAT(process.Finish(), Prints("30 100\r\nword\r\ngot word\r\nrestored\r\n"));
}

TEST_P(StreamsTest, TheTerminalComesBackWhenTheMonitorIsKilled) {
  Process process(OnTerminal(
      Around("before=$(stty -g); sh -c 'echo pid $$; exec $0 run -- sh -c \"echo ready; cat\"' $0; "
             "test $(stty -g) = $before && echo restored")));
  ASSERT_TRUE(process.Await("ready"));
  ASSERT_EQ(kill(std::stoi(process.so_far().output.substr(4)), SIGALRM), 0);
  EXPECT_THAT(process.Finish(), Prints(HasSubstr("restored")));
}

TEST_P(StreamsTest, ResizingAndControlCReachTheGuest) {
  Process process(OnTerminal(bed().Sandboxed(
      {"sh", "-c", "trap 'stty size' WINCH; echo ready; while :; do sleep 1000 & wait; done"})));
  ASSERT_TRUE(process.Await("ready"));
  process.Resize({40, 120});
  ASSERT_TRUE(process.Await("40 120"));
  process.Send("\x03");
  EXPECT_EQ(process.Finish().exit_code, 128 + SIGINT);
}

TEST_P(StreamsTest, ATerminalSharedWithAPipelineStaysCooked) {
  Process process(OnTerminal(
      Around("run -- sh -c 'test -t 0 && echo ready >&2; cat; echo end >&2' | tr a-z A-Z >out")));
  ASSERT_TRUE(process.Await("ready\r\n"));
  process.Send(
      "lino\x7f"
      "e\rrest\x04\x04");
  EXPECT_THAT(process.Finish(), Prints("ready\r\nlino\b \be\r\nrestend\r\n"));
  EXPECT_EQ(bed().workspace().Read("out"), "LINE\nREST");
}

TEST_P(StreamsTest, ControlZStopsTheRunAndFgContinuesIt) {
  for (const char* redirection : {"", " 2>&1 >/dev/null"}) {
    Process shell(InteractiveShell());
    shell.Send(
        Cat("$P run -- sh -c 'echo re\"\"ady >&2; read x; echo got $x >&2'", redirection, "\r"));
    ASSERT_TRUE(shell.Await("ready"));
    shell.Send("\x1a");
    ASSERT_TRUE(shell.Await("Stopped"));
    ASSERT_TRUE(shell.Await("host> "));
    shell.Send("fg\r");
    ASSERT_TRUE(shell.Await("read x"));
    shell.Send("word\n");
    ASSERT_TRUE(shell.Await("got word"));
    ASSERT_TRUE(shell.Await("host> "));
    shell.Send("exit\r");
    EXPECT_THAT(shell.Finish(), Succeeds());
  }
}

TEST_P(StreamsTest, ABackgroundRunLeavesTheKeysToTheShell) {
  Process shell(InteractiveShell());
  shell.Send("$P run -- sh -c 'echo re\"\"ady; read x; echo got $x' &\r");
  ASSERT_TRUE(shell.Await("ready\r\n"));
  shell.Send("jobs\r");
  ASSERT_TRUE(shell.Await("Running"));
  ASSERT_TRUE(shell.Await("host> "));
  shell.Send("fg\rword\r");
  ASSERT_TRUE(shell.Await("got word\r\n"));
  ASSERT_TRUE(shell.Await("host> "));
  shell.Send("exit\r");
  EXPECT_THAT(shell.Finish(), Succeeds());
}

TEST_P(StreamsTest, StoppingDoesNotOutlastTheTimeout) {
  EXPECT_EQ(Execute(bed().Sandboxed(Shell("kill -STOP $$"), {"--timeout", "300ms"})).exit_code,
            124);
  Process shell(InteractiveShell());
  shell.Send("$P run --timeout 2s -- sh -c 'kill -STOP $$'\r");
  EXPECT_TRUE(shell.Await("timed out"));
}

}  // namespace
}  // namespace picket::test
