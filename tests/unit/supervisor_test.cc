// Launch, relay and supervision, against tests/mock_sentry.
#include "sandbox/supervisor.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <map>
#include <thread>

#include "base/strings.h"
#include "sandbox/id_maps.h"
#include "sandbox/pipe.h"
#include "tests/support/must.h"
#include "tests/support/scratch.h"
#include "tests/support/stage.h"

namespace picket::sandbox {
namespace {

using test::Must;
using testing::HasSubstr;
using testing::Not;
using Kind = Outcome::Kind;
using namespace std::chrono_literals;

class SupervisorTest : public testing::Test {
 protected:
  SupervisorTest() {
    supervision_.sentry_program = test::BuildPath("tests/mock_sentry/mock_sentry");
    supervision_.timeout = 60s;
    SetInput("");
    Redirect(STDOUT_FILENO, Create("output"));
    Redirect(STDERR_FILENO, Create("errors"));
  }

  OwnedFd Create(const std::string& name) {
    return Must(OpenAt(AT_FDCWD, scratch_.Write(name, ""), O_WRONLY), name);
  }
  void Redirect(int stream, OwnedFd fd) {
    supervision_.streams[stream] = fd.get();
    held_[stream] = std::move(fd);
  }
  void SetInput(std::string_view content) { Redirect(0, Must(MemoryFile(content), "input")); }

  Outcome Supervised(const std::vector<std::string>& command) {
    wire::Spec spec;
    for (const std::string& argument : command) spec.mutable_process()->add_arguments(argument);
    spec.mutable_process()->add_environment("PATH=/usr/bin:/bin");
    spec.mutable_process()->set_working_directory("/");
    AuditLog audit(scratch_.Path("audit"));
    return Supervise(spec, supervision_, audit);
  }
  Outcome Script(const std::string& script) { return Supervised({"sh", "-c", script}); }

  std::string output() const { return scratch_.Read("output"); }
  std::string errors() const { return scratch_.Read("errors"); }

  test::Scratch scratch_;
  Supervision supervision_;
  std::array<OwnedFd, 3> held_;
};

auto Is(Kind kind, int code) {
  return testing::AllOf(testing::Field("message", &Outcome::message, ""),
                        testing::Field("kind", &Outcome::kind, kind),
                        testing::Field("code", &Outcome::code, code));
}

auto Fails(const std::string& message) {
  return testing::AllOf(testing::Field("kind", &Outcome::kind, Kind::kFailed),
                        testing::Field("message", &Outcome::message, HasSubstr(message)));
}

TEST_F(SupervisorTest, LaunchKeepsToTheContract) {
  const OwnedFd stray = Must(Own(fcntl(held_[0].get(), F_DUPFD, 100)), "an inheritable descriptor");
  ASSERT_THAT(Supervised({"mock:describe"}), Is(Kind::kExited, 0));
  EXPECT_THAT(output(), HasSubstr("descriptors: 0 1 2 3 4 6 7 8\n"));
  EXPECT_THAT(output(), HasSubstr("pid 1 session 1 uid 0 gid 0\n"));
  EXPECT_THAT(output(), HasSubstr("death signal 9\n"));
  EXPECT_THAT(output(), HasSubstr("environment empty\n"));
  EXPECT_THAT(output(), HasSubstr(Cat("privileged ", CurrentIdMaps()->privileged, "\n")));
  for (const char* kind : {"user", "pid", "mnt", "net", "ipc", "uts", "cgroup"}) {
    EXPECT_THAT(output(), HasSubstr(Cat(kind, ":[")));
    EXPECT_THAT(output(), Not(HasSubstr(*ReadLinkAt(AT_FDCWD, Cat("/proc/self/ns/", kind)))));
  }
}

TEST_F(SupervisorTest, OnlyTheSignalsOfNohupStayIgnored) {
  std::map<int, sighandler_t> saved;
  for (const int number : {SIGINT, SIGQUIT}) saved[number] = signal(number, SIG_DFL);
  for (const int number : {SIGHUP, SIGPIPE, SIGTERM, SIGCHLD})
    saved[number] = signal(number, SIG_IGN);
  const Outcome outcome = Supervised({"mock:describe"});
  for (const auto& [number, handler] : saved) signal(number, handler);
  ASSERT_THAT(outcome, Is(Kind::kExited, 0));
  EXPECT_THAT(output(), HasSubstr("SigBlk:\t0000000000000000\nSigIgn:\t0000000000000001\n"));
}

TEST_F(SupervisorTest, NamesAProgramThatCannotStart) {
  supervision_.sentry_program = scratch_.Write("sentry", "not a program", 0755);
  EXPECT_THAT(Script("true"), Fails("/sentry: Exec format error"));
}

TEST_F(SupervisorTest, RelaysEachStreamAndTheStatus) {
  SetInput("in\n");
  EXPECT_THAT(Script("cat; echo err >&2; exit 7"), Is(Kind::kExited, 7));
  EXPECT_EQ(output(), "in\n");
  EXPECT_EQ(errors(), "err\n");
  EXPECT_THAT(Script("kill -USR1 $$"), Is(Kind::kSignaled, SIGUSR1));
}

TEST_F(SupervisorTest, GivesBackUnreadInput) {
  SetInput("first\n" + std::string(300000, 'x'));
  ASSERT_THAT(Script("read line"), Is(Kind::kExited, 0));
  EXPECT_EQ(lseek(held_[0].get(), 0, SEEK_CUR), 6);
}

TEST_F(SupervisorTest, StuffingTheInputPipeDoesNotRewindPastTheStart) {
  SetInput("private\npublic\n");
  ASSERT_EQ(lseek(held_[0].get(), 8, SEEK_SET), 8);
  ASSERT_THAT(Script("read line; echo 0123456789 >/proc/self/fd/0"), Is(Kind::kExited, 0));
  EXPECT_EQ(lseek(held_[0].get(), 0, SEEK_CUR), 8);
}

TEST_F(SupervisorTest, CopesWithANonBlockingDestination) {
  Pipe pipe = Must(MakePipe(), "pipe");
  ASSERT_EQ(fcntl(pipe.writer.get(), F_SETFL, O_NONBLOCK), 0);
  Redirect(STDOUT_FILENO, std::move(pipe.writer));
  size_t size = 0;
  std::thread reader([&] { size = ReadAll(pipe.reader.get(), 1 << 24)->size(); });
  EXPECT_THAT(Script("head -c 3000000 /dev/zero"), Is(Kind::kExited, 0));
  held_[STDOUT_FILENO] = OwnedFd();
  reader.join();
  EXPECT_EQ(size, 3000000U);
}

TEST_F(SupervisorTest, OutputThatCannotBeWrittenIsAFailure) {
  Redirect(STDOUT_FILENO, Must(OpenAt(AT_FDCWD, "/dev/full", O_WRONLY), "/dev/full"));
  EXPECT_THAT(Script("true"), Is(Kind::kExited, 0));
  EXPECT_THAT(Script("echo lost"), Fails("cannot write to standard output: No space left"));
}

TEST_F(SupervisorTest, TimeoutOutranksAStalledReader) {
  Pipe stalled = Must(MakePipe(), "pipe");
  Redirect(STDOUT_FILENO, std::move(stalled.writer));
  supervision_.timeout = 200ms;
  EXPECT_EQ(Script("yes").kind, Kind::kTimedOut);
  // The pipe is full now. This command ends, but its output never arrives.
  EXPECT_EQ(Script("head -c 20000 /dev/zero").kind, Kind::kTimedOut);
  EXPECT_EQ(fcntl(held_[STDOUT_FILENO].get(), F_GETFL) & O_NONBLOCK, 0);
}

TEST_F(SupervisorTest, TimeoutEndsASentryThatIgnoresIt) {
  supervision_.timeout = 100ms;
  EXPECT_EQ(Supervised({"mock:deaf"}).kind, Kind::kTimedOut);
  EXPECT_EQ(Supervised({"mock:never-ready"}).kind, Kind::kTimedOut);
  EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1);
}

TEST_F(SupervisorTest, EndsASentryThatLingersAfterItsLastReport) {
  EXPECT_THAT(Supervised({"mock:linger"}), Is(Kind::kExited, 0));
}

TEST_F(SupervisorTest, ExplainsASentryThatDies) {
  EXPECT_THAT(Supervised({"mock:die"}), Fails("the sentry exited with status 3"));
}

TEST_F(SupervisorTest, RefusesReportsThatBreakTheProtocol) {
  EXPECT_THAT(Supervised({"mock:garbage"}), Fails("malformed"));
  EXPECT_THAT(Supervised({"mock:oversized"}), Fails("malformed"));
  EXPECT_THAT(Supervised({"mock:early-exit"}), Fails("out of turn"));
  EXPECT_THAT(Supervised({"mock:status", "127"}), Fails("impossible exit status"));
  EXPECT_THAT(Supervised({"mock:status", "100"}), Fails("impossible exit status"));
  EXPECT_THAT(Supervised({"mock:status", "768"}), Is(Kind::kExited, 3));
}

TEST_F(SupervisorTest, TellsFailuresApartAndBoundsTheirMessages) {
  EXPECT_EQ(Supervised({"mock:fail", "0"}).kind, Kind::kFailed);
  EXPECT_EQ(Supervised({"mock:fail", "1"}).kind, Kind::kNotExecutable);
  EXPECT_EQ(Supervised({"mock:fail", "99"}).kind, Kind::kFailed);
  const Outcome outcome = Supervised({"mock:fail", "2"});
  EXPECT_EQ(outcome.kind, Kind::kNotFound);
  EXPECT_EQ(outcome.message, std::string(4096, 'm'));
}

TEST_F(SupervisorTest, RefusesATerminalThatIsNone) {
  const OwnedFd master = Must(Own(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)), "a terminal");
  ASSERT_EQ(unlockpt(master.get()), 0);
  Redirect(STDERR_FILENO, Must(OpenAt(AT_FDCWD, ptsname(master.get()), O_RDWR | O_NOCTTY), "pts"));
  EXPECT_THAT(Supervised({"mock:false-terminal"}), Fails("master of a terminal"));
  EXPECT_THAT(Script("test -t 2 && ! test -t 1"), Is(Kind::kExited, 0));
}

TEST_F(SupervisorTest, EscapesAndBoundsWhatTheSentryPrints) {
  const OwnedFd trace = Create("trace");
  supervision_.trace = trace.get();
  ASSERT_THAT(Supervised({"mock:talk"}), Is(Kind::kExited, 0));
  EXPECT_EQ(scratch_.Read("trace"), "open(\"\\x1b[2J\") = 3\nunfinished\n");
  EXPECT_THAT(errors(), testing::StartsWith("picket: \\x1b]0;title\\x07\npicket: xxx"));
  EXPECT_THAT(errors(), testing::EndsWith("picket: further messages are not shown\n"));
  EXPECT_LT(errors().size(), 70000U);
}

TEST(IdMapsTest, AUserIsMappedToZero) {
  const IdMaps maps = ChooseIdMaps({1000, 100}, "0 0 4294967295\n", "0 0 4294967295\n");
  EXPECT_FALSE(maps.privileged);
  EXPECT_EQ(maps.uid_map, "0 1000 1\n");
  EXPECT_EQ(maps.gid_map, "0 100 1\n");
  EXPECT_EQ(maps.guest.uid, 0U);
}

TEST(IdMapsTest, RootGivesTheGuestAnIdThatNoAccountHas) {
  const std::string whole = "         0          0 4294967295\n";
  const IdMaps maps = ChooseIdMaps({0, 0}, whole, whole);
  EXPECT_TRUE(maps.privileged);
  EXPECT_EQ(maps.uid_map, "0 0 4294967295\n");
  EXPECT_EQ(maps.guest.uid, 1879048192U);
  EXPECT_EQ(maps.guest.gid, 1879048192U);
}

TEST(IdMapsTest, RootOfAContainerFallsBackToNobody) {
  const std::string partial = "0 1000 1\n1 100000 65536\n";
  const IdMaps maps = ChooseIdMaps({0, 0}, partial, partial);
  EXPECT_TRUE(maps.privileged);
  EXPECT_EQ(maps.uid_map, "0 0 1\n1 1 65536\n");
  EXPECT_EQ(maps.guest.uid, 65534U);
}

TEST(IdMapsTest, RootWithOneIdIsLikeAnyUser) {
  const IdMaps maps = ChooseIdMaps({0, 0}, "0 1000 1\n", "0 1000 1\n");
  EXPECT_FALSE(maps.privileged);
  EXPECT_EQ(maps.uid_map, "0 0 1\n");
}

}  // namespace
}  // namespace picket::sandbox
