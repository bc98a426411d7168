// The two walls as the host sees them, the table's refusals as the guest does, and the sentry's
// bounds.

#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>
#include <set>
#include <sstream>

#include "base/strings.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

namespace files = std::filesystem;

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// The folder in /proc of a process's first child.
std::string FirstChild(const std::string& folder) {
  std::istringstream children(
      Execute({.argv = {"ps", "-o", "pid=", "--ppid", files::path(folder).filename()}}).output);
  std::string child;
  children >> child;
  return "/proc/" + child;
}

std::set<std::string> NamesIn(const std::string& folder) {
  std::set<std::string> names;
  for (const auto& entry : files::directory_iterator(folder)) names.insert(entry.path().filename());
  return names;
}

// A sandbox whose command has printed "ready" and waits for its input to end.
struct Paused {
  explicit Paused(const Command& command) : monitor(command) {
    EXPECT_TRUE(monitor.Await("ready")) << monitor.so_far();
    sentry = FirstChild(Cat("/proc/", monitor.pid()));
    guest = FirstChild(FirstChild(sentry));
  }

  Process monitor;
  std::string sentry;
  std::string guest;
};

using WallsTest = VariantTest;
PICKET_INSTANTIATE(WallsTest, EachStarter());

TEST_P(WallsTest, TheGuestHasNothingToName) {
  const Paused run(bed().Sandboxed(Shell("exec 3<. 4</usr; echo ready; read line")));
  EXPECT_THAT(ReadFile(run.guest + "/status"),
              testing::AllOf(HasSubstr("CapPrm:\t0000000000000000"),
                             HasSubstr("CapBnd:\t0000000000000000"), HasSubstr("NoNewPrivs:\t1"),
                             HasSubstr("Seccomp:\t2"), Not(HasSubstr("Uid:\t0\t"))));
  for (const char* kind : {"cgroup", "ipc", "mnt", "net", "pid", "user", "uts"}) {
    EXPECT_NE(files::read_symlink(Cat(run.guest, "/ns/", kind)),
              files::read_symlink(Cat("/proc/self/ns/", kind)));
  }
  const std::string mounts = ReadFile(run.guest + "/mounts");
  EXPECT_EQ(std::ranges::count(mounts, '\n'), 1) << mounts;
  EXPECT_THAT(mounts, HasSubstr(" / tmpfs ro,"));
  EXPECT_TRUE(files::exists(run.guest + "/root/loader"));
  EXPECT_FALSE(files::exists(run.guest + "/root/usr"));
  EXPECT_TRUE(files::equivalent(run.guest + "/cwd", run.guest + "/root"));
  // Directories are stand-ins.
  EXPECT_FALSE(files::equivalent(run.guest + "/fd/3", bed().workspace().path()));
  EXPECT_FALSE(files::equivalent(run.guest + "/fd/4", "/usr"));
  EXPECT_THAT(NamesIn(run.guest + "/fd"), ElementsAre("0", "1", "2", "3", "4"));
}

TEST_P(WallsTest, TheSentryIsConfined) {
  Command command = bed().Sandboxed(Shell("echo ready; read line"));
  command.environment["HOST_SECRET"] = "canary";
  const Paused run(command);
  EXPECT_THAT(ReadFile(run.sentry + "/status"),
              testing::AllOf(HasSubstr("CapPrm:\t000000000000000b"),
                             HasSubstr("CapBnd:\t0000000000000000"), HasSubstr("Seccomp:\t2")));
  EXPECT_TRUE(files::equivalent(run.sentry + "/root", run.guest + "/root"));
  EXPECT_EQ(ReadFile(run.sentry + "/environ"), "");
  EXPECT_NE(access((run.sentry + "/exe").c_str(), W_OK), 0);
}

TEST_P(WallsTest, TheSentryCannotWriteAReviewedWorkspaceOrLeaveIt) {
  bed().workspace().Write("marker", "");
  for (const std::string mode : {"review", "workspace-write"}) {
    const Paused run(bed().Sandboxed(Shell("echo ready; read line"), {"--mode", mode}));
    int trees = 0;
    for (const std::string& fd : NamesIn(run.sentry + "/fd")) {
      const std::string tree = Cat(run.sentry, "/fd/", fd);
      if (access((tree + "/marker").c_str(), F_OK) != 0) continue;
      ++trees;
      EXPECT_EQ(access((tree + "/marker").c_str(), W_OK) == 0, mode != "review") << mode;
      EXPECT_TRUE(files::equivalent(tree + "/..", tree));
    }
    EXPECT_GE(trees, 1) << mode;
  }
}

TEST_P(WallsTest, ManyFilesDoNotGrowTheSentryOrLoseOneThatIsHeld) {
  const Paused run(bed().Sandboxed({"perl", "-e", R"(
    open(my $held, '>', 'held') or die $!;
    opendir(my $here, '.') or die $!;
    for my $n (1 .. 12000) {
      mkdir "/tmp/$n" or die $!;
      opendir(my $folder, "/tmp/$n") or die $!;
      sysopen(my $file, "/tmp/$n/file", 0101) or die $!;
      sysopen(my $handle, "/tmp/$n/file", 010000000) or die $!;
      unlink "/tmp/$n/file" and rmdir "/tmp/$n" or die $!;
    }
    $| = 1;
    print readlink('/proc/self/fd/' . fileno($held)) =~ m{/held$} ? 'named ' : 'lost ';
    print join(' ', sort(readdir($here))), ' ready';
    <STDIN>;)"}));
  EXPECT_EQ(run.monitor.so_far().output, "named . .. held ready");
  EXPECT_LT(NamesIn(run.sentry + "/fd").size(), 2000);
}

TEST_P(WallsTest, ATreeOfAnyDepthCanBeMadeAndLeft) {
  EXPECT_THAT(Execute(bed().Sandboxed({"perl", "-e", R"(
    chdir '/tmp';
    for (1 .. 50000) { mkdir 'd' and chdir 'd' or die $! }
    chdir '/';
    mkdir "/tmp/$_" or die $! for 1 .. 17000;  # Pushes the deep ones out of the cache.
    print 'done';)"})),
              Prints("done"));
}

using RefusalTest = VariantTest;
PICKET_INSTANTIATE(RefusalTest, AllVariants());

TEST_P(RefusalTest, RefusedCallsFailWithTheTablesErrnoAndTheirTwinsWork) {
  const auto attempt = [this](const std::vector<std::string>& calls) {
    std::string script = "pipe(R, W); $buffer = 'x' x 256;";
    for (const std::string& call : calls) {
      script += Cat("print syscall(", call, ") < 0 ? $! + 0 : 'ok', ' ';");
    }
    return Execute(bed().Sandboxed({"perl", "-e", script}));
  };
  EXPECT_THAT(
      attempt({Cat(SYS_bpf, ", 0, $buffer, 8"), Cat(SYS_io_uring_setup, ", 1, $buffer"),
               Cat(SYS_clone3, ", $buffer, 88"), Cat(SYS_seccomp, ", 2, 0, $buffer"), "600"}),
      Prints(Cat(EPERM, " ", ENOSYS, " ", ENOSYS, " ", ENOSYS, " ", ENOSYS, " ")));
  // unshare: a user namespace, then the working directory.
  EXPECT_THAT(attempt({Cat(SYS_unshare, ", 0x10000000"), Cat(SYS_unshare, ", 0x200")}),
              Prints(Cat(EPERM, " ok ")));
  // ioctl: TIOCSTI, then FIONREAD. fcntl: a lease, then F_GETFL.
  EXPECT_THAT(
      attempt({Cat(SYS_ioctl, ", 3, 0x5412, $buffer"), Cat(SYS_ioctl, ", 3, 0x541b, $buffer"),
               Cat(SYS_fcntl, ", 3, 1024, 0"), Cat(SYS_fcntl, ", 3, 3")}),
      Prints(Cat(EPERM, " ok ", EINVAL, " ok ")));
  // getpid: of the x32 ABI, then of ours.
  EXPECT_THAT(attempt({Cat(0x40000000 | SYS_getpid), Cat(SYS_getpid)}),
              Prints(Cat(ENOSYS, " ok ")));
}

TEST_P(RefusalTest, AChildThatAsksNotToBeTracedIsStillInTheSandbox) {
  bed().workspace().Write("file", "seen");
  EXPECT_THAT(Execute(bed().Sandboxed({"perl", "-e", Cat("if (syscall(", SYS_clone, R"(,
    0x800000 | 17, 0, 0, 0, 0) == 0) { exec 'cat', 'file' } wait;)")})),
              Prints("seen"));
}

}  // namespace
}  // namespace picket::test
