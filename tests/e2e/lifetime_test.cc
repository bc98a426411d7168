// However a run ends, no guest process outlives it and the sandbox's files can still be used.

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <optional>
#include <sstream>

#include "base/strings.h"
#include "tests/support/must.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

constexpr int kPatienceMilliseconds = 30'000;

std::vector<pid_t> ChildrenOf(pid_t parent) {
  std::istringstream listing(Execute({.argv = {"ps", "-o", "pid=", "--ppid", Cat(parent)}}).output);
  std::vector<pid_t> children;
  for (pid_t child = 0; listing >> child;) children.push_back(child);
  return children;
}

// Descriptors go on naming these very processes, whatever becomes of their numbers and parents.
void OpenDescendants(pid_t parent, std::vector<OwnedFd>& into) {
  for (const pid_t child : ChildrenOf(parent)) {
    into.push_back(Must(Own(syscall(SYS_pidfd_open, child, 0)), "pidfd_open"));
    OpenDescendants(child, into);
  }
}

void Kill(const OwnedFd& process) {
  syscall(SYS_pidfd_send_signal, process.get(), SIGKILL, nullptr, 0);
}

class LifetimeTest : public VariantTest {
 protected:
  void SetUp() override {
    VariantTest::SetUp();
    if (IsSkipped()) return;
    // One child in a session of its own, one stopped, and one that is always inside a trapped call.
    const Words guest = Shell(R"(
      trap '' HUP INT TERM
      echo saved >file
      setsid sleep 1000 &
      sleep 1000 &
      kill -STOP $!
      while :; do echo busy >churn; done &
      echo ready
      read line)");
    monitor_.emplace(bed().Sandboxed(guest, {"--name", "work"}));
    ASSERT_TRUE(monitor_->Await("ready")) << monitor_->so_far();
    OpenDescendants(monitor_->pid(), processes_);
    ASSERT_GE(processes_.size(), 5) << "The sentry, the shell and its three children.";
  }

  void TearDown() override {
    for (const OwnedFd& process : processes_) Kill(process);
  }

  Process& monitor() { return *monitor_; }
  const OwnedFd& sentry() const { return processes_.front(); }

  void ExpectCleanEnd(int exit_code) {
    for (const OwnedFd& process : processes_) {
      pollfd ended = {process.get(), POLLIN};
      ASSERT_EQ(poll(&ended, 1, kPatienceMilliseconds), 1) << "A process is left.";
    }
    const Outcome outcome = monitor_->Finish();
    EXPECT_EQ(outcome.exit_code, exit_code) << outcome;
    EXPECT_THAT(Execute(bed().Picket({"diff", "work"})), Prints(testing::HasSubstr("+saved\n")));
    EXPECT_THAT(Execute(bed().Sandboxed({"cat", "file"}, {"--name", "work"})), Prints("saved\n"));
  }

 private:
  std::optional<Process> monitor_;
  std::vector<OwnedFd> processes_;
};
PICKET_INSTANTIATE(LifetimeTest, AllVariants());

TEST_P(LifetimeTest, TheCommandExits) {
  monitor().Send("\n");
  ExpectCleanEnd(0);
}

TEST_P(LifetimeTest, TheMonitorIsKilled) {
  monitor().Signal(SIGKILL);
  ExpectCleanEnd(128 + SIGKILL);
}

TEST_P(LifetimeTest, TheSentryIsKilled) {
  Kill(sentry());
  ExpectCleanEnd(125);
}

// A splice that waits holds its pipe's lock, which the sentry then cannot be woken from.
TEST(StuckSentryTest, TheTimeoutStillEndsTheRun) {
  const Testbed bed({.platform = "ptrace"});
  const Words program = {"/usr/bin/python3", "-c", R"(
import os, socket, threading, time
ends, (_, pipe) = socket.socketpair(), os.pipe()
threading.Thread(target=os.splice, args=(ends[0].fileno(), pipe, 1)).start()
time.sleep(0.2)
os.open(f"/proc/self/fd/{pipe}", os.O_WRONLY)
)"};
  EXPECT_EQ(Execute(bed.Sandboxed(program, {"--timeout", "1s"})).exit_code, 124);
}

}  // namespace
}  // namespace picket::test
