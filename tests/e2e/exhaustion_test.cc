// Picket runs out of descriptors, disk or memory, always inside a limit that the test sets. A
// command is given a little more each time until it succeeds, so that it fails at each of its steps
// in turn. It must name the cause, leave no process, and lose nothing that was stored.

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <filesystem>

#include "base/strings.h"
#include "tests/support/bundle.h"
#include "tests/support/cgroups.h"
#include "tests/support/family.h"
#include "tests/support/file_limit.h"
#include "tests/support/loopback.h"
#include "tests/support/must.h"
#include "tests/support/server.h"

namespace picket::test {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* kNoDescriptor = "Too many open files";
constexpr const char* kNoSpace = "No space left on device";
// Fewer do not get a dynamically linked program to its `main`.
constexpr int kFewestDescriptors = 4;
constexpr int kPlenty = 200;

// How much more a command gets each time. The long version tries every amount.
int Step() { return getenv("PICKET_TEST_EVERY_LIMIT") != nullptr ? 1 : 11; }

// A tmpfs over a folder, which only this process and its children see.
class SmallDisk {
 public:
  SmallDisk(const Scratch& folder, uid_t owner)
      : path_(folder.path()), former_(Must(OpenAt(AT_FDCWD, "/proc/self/ns/mnt", O_RDONLY))) {
    Must(Succeeded(unshare(CLONE_NEWNS)), "unshare");
    Must(Succeeded(mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr)), "mount");
    Mount(0, Cat(kRoomy, ",mode=755,uid=", owner, ",gid=", owner));
  }
  ~SmallDisk() {
    umount2(path_.c_str(), MNT_DETACH);
    const std::filesystem::path here = std::filesystem::current_path();
    EXPECT_EQ(setns(former_.get(), CLONE_NEWNS), 0);
    EXPECT_EQ(chdir(here.c_str()), 0);
  }

  void LeavePages(int count) const {
    const struct statvfs now = Status();
    Mount(MS_REMOUNT, Cat("nr_blocks=", now.f_blocks - now.f_bfree + count));
  }
  void LeaveFiles(int count) const {
    const struct statvfs now = Status();
    Mount(MS_REMOUNT, Cat("nr_inodes=", now.f_files - now.f_ffree + count));
  }
  void MakeRoom() const { Mount(MS_REMOUNT, kRoomy); }

 private:
  static constexpr const char* kRoomy = "size=16m,nr_inodes=4096";

  void Mount(unsigned long flags, const std::string& options) const {
    Must(Succeeded(mount("small", path_.c_str(), "tmpfs", flags, options.c_str())), options);
  }
  struct statvfs Status() const {
    struct statvfs info {};
    Must(Succeeded(statvfs(path_.c_str(), &info)), "statvfs");
    return info;
  }

  std::string path_;
  OwnedFd former_;
};

class ExhaustionTest : public VariantTest {
 protected:
  using Attempt = std::function<Outcome(int allowance, const Command& command)>;

  Outcome Picket(const Words& arguments) const { return Execute(bed().Picket(arguments)); }

  void ExpectNobodyLeft() const { EXPECT_THAT(reaper_.Survivors(), IsEmpty()); }

  // Each command that keeps state, on a sandbox that already has some.
  void EachCommand(int least, const std::string& cause, const Attempt& attempt) const {
    ASSERT_THAT(Execute(bed().Sandboxed(Shell("echo saved >file"), {"--name", "work"})),
                Succeeds());
    const std::string script = "mkdir -p folder; head -c 9000 /dev/zero >folder/new";
    for (const Words& words : std::vector<Words>{{"run", "--name", "fresh", "--", "true"},
                                                 {"run", "--name", "work", "--allow-host",
                                                  "site.example.com", "--", "sh", "-ec", script},
                                                 {"start", "--name", "work"},
                                                 {"snapshot", "work", "still"},
                                                 {"diff", "work"}}) {
      Sweep(least, cause, words, attempt);
    }
    EXPECT_THAT(Execute(bed().Sandboxed(Shell("cat file; wc -c <folder/new"), {"--from", "still"})),
                Prints("saved\n9000\n"));
    // A full disk can tear the last line, which the next run's first then takes into the chain.
    EXPECT_THAT(Execute(bed().Sandboxed({"true"}, {"--name", "work"})), Succeeds());
    EXPECT_THAT(Picket({"log", "work", "--verify"}), Succeeds());
  }

  void Sweep(int least, const std::string& cause, const Words& words,
             const Attempt& attempt) const {
    for (int allowance = least; allowance < kPlenty; allowance += least == 0 ? 1 : Step()) {
      SCOPED_TRACE(Cat(words[0], " ", words[2 % words.size()], " with ", allowance));
      const Outcome outcome = attempt(allowance, bed().Picket(words));
      if (words[0] == "start" && outcome.exit_code == 0) Picket({"stop", "work"});
      ExpectNobodyLeft();
      if (outcome.exit_code == 0) return;
      // The guest's own exec may be what fails, which tells nothing but the status.
      if (outcome.exit_code != 126 &&
          outcome.errors.find("`picket show work`") == std::string::npos) {
        EXPECT_THAT(outcome, FailsWith(cause));
      } else if (outcome.exit_code != 126) {
        EXPECT_THAT(Picket({"show", "work"}), Prints(HasSubstr(cause))) << outcome;
      }
      ASSERT_THAT(Picket({"diff", "work"}), Succeeds());
    }
    ADD_FAILURE() << words[0] << " never succeeded";
  }

  void ExpectApplied(int least, const std::string& cause, const Attempt& attempt) const {
    Sweep(least, cause, {"apply", "work"}, attempt);
    EXPECT_EQ(bed().workspace().Read("file"), "saved\n");
    EXPECT_EQ(bed().workspace().Read("folder/new"), std::string(9000, '\0'));
    EXPECT_THAT(Execute(bed().Native({"find", ".", "-name", ".picket*"})), Prints(""));
  }

 private:
  Reaper reaper_;
};
PICKET_INSTANTIATE(ExhaustionTest, std::vector<Variant>{Variant{}});

TEST_P(ExhaustionTest, TooFewDescriptors) {
  const Attempt attempt = [](int count, const Command& command) {
    return Execute(WithDescriptors(count, command));
  };
  EachCommand(kFewestDescriptors, kNoDescriptor, attempt);
  ExpectApplied(kFewestDescriptors, kNoDescriptor, attempt);
}

TEST_P(ExhaustionTest, AFullDisk) {
  if (geteuid() != 0) GTEST_SKIP() << "A small file system takes root.";
  for (const auto leave : {&SmallDisk::LeavePages, &SmallDisk::LeaveFiles}) {
    const SmallDisk state(bed().state(), kNobody);
    const SmallDisk workspace(bed().workspace(), kNobody);
    bed().workspace().Write("other", "A tmpfs of no pages would have no limit.");
    const auto on = [leave](const SmallDisk& disk) {
      return [leave, &disk](int count, const Command& command) {
        (disk.*leave)(count);
        Outcome outcome = Execute(command);
        disk.MakeRoom();
        return outcome;
      };
    };
    EachCommand(0, kNoSpace, on(state));
    ExpectApplied(0, kNoSpace, on(workspace));
    // Which is how room is made.
    EXPECT_THAT(on(state)(0, bed().Picket({"rm", "work", "fresh"})), Succeeds());
    EXPECT_THAT(on(state)(0, bed().Picket({"snapshots", "rm", "still"})), Succeeds());
  }
}

// The sentry holds a descriptor for each of these until it finds that the guest has let go.
TEST_P(ExhaustionTest, WhatTheGuestHasClosedDoesNotUseUpTheSentrysDescriptors) {
  const Command run = bed().Sandboxed({"perl", "-MPOSIX", "-MSocket", "-e", R"(
    for my $name (qw(/tmp/fifo fifo)) {
      for (1 .. 600) { mkfifo($name, 0600) and open(F, '+<', $name) and unlink $name or die $! }
    }
    for (1 .. 600) { open(F, '>', 'file') and unlink 'file' or die $! }
    for (1 .. 600) {
      socket(S, AF_INET, SOCK_DGRAM, 0) and connect(S, sockaddr_in(9, INADDR_LOOPBACK)) or die $!;
    }
    print 'done')"},
                                      {"--mode", "workspace-write"});
  for (const int count : {256, 384, 512})
    EXPECT_THAT(Execute(WithDescriptors(count, run)), Prints("done")) << count;
}

TEST_P(ExhaustionTest, AServerThatRanOutOfDescriptorsGoesOn) {
  TestServer server(bed());
  server.Start();
  const Hosted box = server.Create().value();
  const auto allow = [&](int64_t count) {
    ASSERT_THAT(Execute(bed().Native(
                    {"prlimit", Cat("--pid=", server.pid()), Cat("--nofile=", count, ":")})),
                Succeeds());
  };
  // The first two are for the request's connection, and for one that may be closing.
  const int64_t held = FootprintOf(server.pid()).descriptors + 2;
  Answer made;
  for (int64_t count = held; made.status != 201; count += Step()) {
    ASSERT_LT(count, held + kPlenty);
    allow(count);
    made = server.Ask("POST", "/sandboxes", "{}");
    if (made.status != 201) {
      EXPECT_THAT(made.body, HasSubstr(kNoDescriptor)) << count;
    }
  }
  {
    std::vector<OwnedFd> idle(kPlenty);
    for (OwnedFd& client : idle) client = ConnectTcp(server.port());
  }
  allow(1024);
  EXPECT_TRUE(server.Runs(box, "true"));
  EXPECT_TRUE(Eventually([&] { return server.Stored("sandboxes").size() == 2; }));
}

using RootExhaustionTest = ExhaustionTest;
PICKET_INSTANTIATE(RootExhaustionTest, std::vector<Variant>{{"notify", false, Starter::kRoot}});

TEST_P(RootExhaustionTest, AContainerWithTooFewDescriptors) {
  const TestBundle bundle;
  bundle.Patch(R"({"process": {"rlimits": null}})");
  Outcome outcome;
  for (int count = kFewestDescriptors; outcome.exit_code != 0; count += Step()) {
    ASSERT_LT(count, kPlenty);
    outcome = Execute(WithDescriptors(count, bundle.Run("true")));
    if (outcome.exit_code != 0) {
      // A failed exec is worded as by runc, which engines look for.
      EXPECT_THAT(outcome, testing::AnyOf(FailsWith(kNoDescriptor),
                                          FailsWith(R"(exec: "sh": too many open files)")))
          << count;
    }
    ASSERT_THAT(Execute(bundle.Oci({"delete", "--force", bundle.id()})), Succeeds());
  }
}

// Messages and names are the sentry's own memory, so killing the guest that made them frees none.
TEST_P(RootExhaustionTest, TheSentryRunsOutOfMemory) {
  if (const auto obstacle = CgroupObstacle()) GTEST_SKIP() << *obstacle;
  const Outcome outcome = Execute(bed().Sandboxed({"perl", "-e", R"(
    open(F, '>file'); print F "saved\n"; close F;
    while (defined($queue = msgget(0, 0600))) { msgsnd($queue, pack('q a8000', 1, ''), 0) for 1, 2 })"},
                                                  {"--name", "work", "--memory", "16M"}));
  EXPECT_THAT(outcome, FailsWith("memory"));
  EXPECT_EQ(outcome.exit_code, 137);
  ExpectNobodyLeft();
  EXPECT_THAT(Picket({"diff", "work"}), Prints(HasSubstr("+saved\n")));
}

}  // namespace
}  // namespace picket::test
