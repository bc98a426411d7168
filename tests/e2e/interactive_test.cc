// An interactive bash on a terminal. The terminal echoes what is typed, so each awaited text is one
// that only the command's own output has.

#include <optional>

#include "base/strings.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

constexpr std::string_view kControlC = "\x03";
constexpr std::string_view kControlD = "\x04";
constexpr std::string_view kControlZ = "\x1a";
constexpr std::string_view kPrompt = "prompt> ";

class InteractiveTest : public VariantTest {
 protected:
  void SetUp() override {
    VariantTest::SetUp();
    if (IsSkipped()) return;
    bed().workspace().Write("banner", "started\n");
    Command command = bed().Sandboxed({"bash", "--norc", "--noprofile", "-i"},
                                      {"--env", Cat("PS1=", kPrompt), "--env", "TERM=dumb"});
    command.terminal = WindowSize{.rows = 31, .columns = 113};
    ASSERT_TRUE(shell_.emplace(command).Await(kPrompt)) << shell_->so_far();
  }

  Process& shell() { return *shell_; }

  // Types `keys`, and waits for each of `answers` in turn.
  testing::AssertionResult Type(std::string_view keys,
                                std::initializer_list<std::string_view> answers) {
    shell_->Send(keys);
    for (const std::string_view answer : answers) {
      if (shell_->Await(answer)) continue;
      return testing::AssertionFailure() << "no \"" << answer << "\" in\n" << shell_->so_far();
    }
    return testing::AssertionSuccess();
  }

  // A foreground job that answers each line with "got LINE".
  testing::AssertionResult StartJob() {
    return Type("cat banner - | sed -u 's/^/got /'\n", {"got started"});
  }

 private:
  std::optional<Process> shell_;
};
PICKET_INSTANTIATE(InteractiveTest, AllVariants());

TEST_P(InteractiveTest, HasAControllingTerminalAndJobControl) {
  ASSERT_TRUE(
      Type("[[ $- == *m* ]] && echo monitor-$((1 + 1)) >/dev/tty\n", {"monitor-2", kPrompt}));
  ASSERT_TRUE(Type("tty\n", {"/dev/pts/", kPrompt}));
  shell().Send("exit 3\n");
  const Outcome outcome = shell().Finish();
  EXPECT_EQ(outcome.exit_code, 3);
  EXPECT_THAT(outcome.output, testing::Not(testing::HasSubstr("no job control")));
}

TEST_P(InteractiveTest, ControlCEndsTheJobAndNotTheShell) {
  ASSERT_TRUE(StartJob());
  ASSERT_TRUE(Type(kControlC, {kPrompt}));
  EXPECT_TRUE(Type("echo status $?\n", {"status 130"}));
}

TEST_P(InteractiveTest, ControlZStopsTheJobAndFgResumesIt) {
  ASSERT_TRUE(StartJob());
  ASSERT_TRUE(Type(kControlZ, {"Stopped", kPrompt}));
  ASSERT_TRUE(Type("echo status $?\n", {"status 148", kPrompt}));
  ASSERT_TRUE(Type("fg\n", {"cat banner"}));
  ASSERT_TRUE(Type("again\n", {"got again"}));
  ASSERT_TRUE(Type(kControlD, {kPrompt}));
  EXPECT_TRUE(Type("echo status $?\n", {"status 0"}));
}

TEST_P(InteractiveTest, ABackgroundJobThatReadsIsStopped) {
  ASSERT_TRUE(Type("cat & until [[ $(jobs -s) ]]; do sleep 0.01; done; jobs -l\n",
                   {"Stopped (tty input)", kPrompt}));
  ASSERT_TRUE(Type("fg\n", {"cat"}));
  EXPECT_TRUE(Type("twice\n", {"twice", "twice"}));
}

TEST_P(InteractiveTest, ResizingReachesTheForegroundJob) {
  ASSERT_TRUE(Type("stty size\n", {"31 113", kPrompt}));
  bed().workspace().Write("await-resize", R"(
    trap 'stty size; exit' WINCH
    echo waiting
    while sleep 0.01; do :; done)");
  ASSERT_TRUE(Type("sh await-resize\n", {"waiting"}));
  shell().Resize({.rows = 50, .columns = 132});
  EXPECT_TRUE(shell().Await("50 132")) << shell().so_far();
}

}  // namespace
}  // namespace picket::test
