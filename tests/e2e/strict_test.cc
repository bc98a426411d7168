// `--profile strict`. Each topic of strict/calls.h runs under both profiles, so that every refusal
// is seen beside the same call allowed, and beside its twin that stays allowed.

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>

#include "absl/strings/str_replace.h"
#include "base/strings.h"
#include "tests/e2e/strict/calls.h"
#include "tests/support/file_limit.h"
#include "tests/support/must.h"
#include "tests/support/resident.h"
#include "tests/support/stage.h"

namespace picket::test {
namespace {

using testing::ContainsRegex;

// A kernel may be built without it.
bool HostHasUrgentData() {
  std::array<int, 2> pair{};
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, pair.data()), 0);
  const OwnedFd one(pair[0]);
  const OwnedFd other(pair[1]);
  return send(one.get(), "x", 1, MSG_OOB) == 1;
}

class StrictTest : public VariantTest {
 protected:
  Outcome Try(const std::string& topic, const std::string& profile) const {
    bed().workspace().Write("calls.py", kStrictCalls);
    Command command = bed().Sandboxed({"python3", "-S", "calls.py", topic}, {"--profile", profile});
    // Landlock has no standard profile.
    if (profile == "standard")
      std::ranges::replace(command.argv, std::string("landlock"), std::string("namespaces"));
    return Execute(command);
  }

  // Where `lines` has a "?", the standard profile gives "ok" and the strict one `refusal`.
  void Expect(const std::string& topic, const std::string& refusal,
              const std::string& lines) const {
    EXPECT_THAT(Try(topic, "standard"), Prints(absl::StrReplaceAll(lines, {{"?", "ok"}})));
    EXPECT_THAT(Try(topic, "strict"), Prints(absl::StrReplaceAll(lines, {{"?", refusal}})));
  }
};
PICKET_INSTANTIATE(StrictTest, std::vector<Variant>{{"notify", false, Starter::kUser},
                                                    {"notify", true, Starter::kRoot},
                                                    {"ptrace", false, Starter::kRoot},
                                                    {"ptrace", true, Starter::kUser},
                                                    {.landlock = true}});

TEST_P(StrictTest, NoUnixSocketIsPassed) {
  Expect("passing", "EPERM",
         "pipe: ok\nTCP socket: ok\nb'piped' b'wired'\n"
         "Unix socket: ?\nend of a pair: ?\nsecond in a list: ?\nepoll: ?\n"
         "pipe in a batch: ok\nUnix socket in a batch: ?\n"
         "pipe in a datagram: ok\nTCP socket in a datagram: ?\npidfd_getfd: ?\n");
}

TEST_P(StrictTest, MessagesAreSentAsByTheKernel) {
  Expect("sending", "",
         "[1000001] True 0\n[1000001] True 0\n[1000001] True 1\n[1000001] True 1\n"
         "full: EAGAIN\nEPIPE False\nEPIPE True\ncredentials: True\n");
}

TEST_P(StrictTest, DescriptorsInFlightLeavePicketRoomForItsOwn) {
  const auto limited = [](const Command& command) { return WithDescriptors(256, 1024, command); };
  Process hoarder(limited(bed().Sandboxed(Python(R"(
import errno, socket
near, far = socket.socketpair()
count = 0
try:
    while True: socket.send_fds(near, [b"x"], [0] * 64); count += 64
except OSError as error: print(errno.errorcode[error.errno], 0 < count <= 768 + 64, "full")
input()
open("/etc/passwd").close()  # On the ptrace platform, the sentry sends it.
far.close()
near, far = socket.socketpair()
print(socket.send_fds(near, [b"x"], [0])))"),
                                          {"--profile", "strict"})));
  ASSERT_TRUE(hoarder.Await("full")) << hoarder.so_far();
  EXPECT_THAT(Execute(limited(bed().Sandboxed({"true"}))), Succeeds());
  if (GetParam().starter == Starter::kUser) {
    EXPECT_THAT(Execute(WithDescriptors(512, bed().Sandboxed({"true"}))),
                FailsWith("more descriptors in flight"));
  }
  hoarder.Send("\n");
  EXPECT_THAT(hoarder.Finish(), Prints("ETOOMANYREFS True full\n1\n"));
}

TEST_P(StrictTest, NoUrgentData) {
  if (!HostHasUrgentData()) GTEST_SKIP() << "The host's own Unix sockets refuse MSG_OOB.";
  Expect("urgent", "EOPNOTSUPP",
         "plain: ok ok\nplain: ok ok\nplain: ok ok\nplain: ok ok\n"
         "urgent: ? ?\nurgent: ? ?\nurgent: ? ?\nurgent: ? ?\n");
}

TEST_P(StrictTest, NoNestedEpoll) {
  Expect("epoll", "EPERM", "alone: True ? EINVAL EBADF\nwith a thread: True ? EINVAL EBADF\n");
}

TEST_P(StrictTest, NoPriorityInheritance) {
  Expect("futex", "ENOSYS", "WAKE: ok\nLOCK_PI: ?\nUNLOCK_PI: ?\nTRYLOCK_PI: ?\nLOCK_PI2: ?\n");
}

TEST_P(StrictTest, NoProcessCpuTimer) {
  Expect("timers", "EINVAL",
         "monotonic: ok ok\nprocess: ? ?\nprocess by pid: ? ?\nprocess, with high bits: ? ?\n"
         "thread: ok\nthread: ok\nREAL: ok\nVIRTUAL: ?\nPROF: ?\nreading the clock: ok\n");
}

TEST_P(StrictTest, NoSplice) {
  Expect("splicing", "EINVAL", "write: ok\nvmsplice: ?\ntee: ?\nsplice: ?\nsendfile: ok\n");
}

TEST_P(StrictTest, AnotherThreadCannotChangeWhatWasChecked) {
  for (const char* race : {"epoll_race", "descriptor_race", "memory_race"}) {
    EXPECT_THAT(Try(race, "standard"), Prints("got through\n")) << race;
    EXPECT_THAT(Try(race, "strict"), Prints("held\n")) << race;
  }
}

using ProfileTest = ResidentTest;
PICKET_INSTANTIATE(ProfileTest, std::vector<Variant>{{}});

TEST_P(ProfileTest, RealProgramsWorkUnderStrict) {
  EXPECT_THAT(Execute(bed().Sandboxed(Shell(ReadFile(SourcePath("tests/e2e/strict/programs.sh"))),
                                      {"--profile", "strict"})),
              Prints("from a worker\n5\nnode_modules/local/built\ndrained\n"));
}

TEST_P(ProfileTest, ASandboxKeepsItsProfileUntilAnotherIsChosen) {
  const auto expect = [this](const Words& options, const std::string& profile) {
    ASSERT_THAT(Execute(Starting(options)), Succeeds());
    EXPECT_THAT(Picket({"show", "box"}), Prints(ContainsRegex(Cat("\nprofile +", profile, "\n"))));
    EXPECT_THAT(Do(Cat("perl -e 'print syscall(", SYS_tee, ", 0, 1, 0, 0)'")),
                Prints(profile == "strict" ? "-1" : "0"));
    ASSERT_THAT(Picket({"stop", "box"}), Succeeds());
  };
  expect({}, "standard");
  expect({"--profile", "strict"}, "strict");
  expect({}, "strict");
  expect({"--profile", "standard"}, "standard");
}

TEST_P(ProfileTest, ATraceShowsARefusal) {
  EXPECT_THAT(Execute(bed().Sandboxed({"perl", "-e", Cat("syscall(", SYS_tee, ", 0, 1, 0, 0)")},
                                      {"--profile", "strict", "--trace", "-"}))
                  .errors,
              ContainsRegex("tee\\(.*EINVAL"));
}

TEST_P(ProfileTest, AnUnknownProfileIsRefused) {
  EXPECT_THAT(Execute(bed().Sandboxed({"true"}, {"--profile", "lax"})),
              FailsWith("standard, strict, not 'lax'"));
  bed().workspace().Write("serve.yaml", "profile: lax\n");
  EXPECT_THAT(Picket({"serve", "--config", "serve.yaml", "--new-key", "default"}),
              FailsWith("expected standard or strict, not 'lax'"));
}

}  // namespace
}  // namespace picket::test
