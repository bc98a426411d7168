// What the guest must not learn of the host or leave on it. Each test makes its own canary, and
// shows that the same command does get it where that is allowed.

#include <fcntl.h>
#include <sys/shm.h>
#include <sys/stat.h>

#include <filesystem>

#include "base/strings.h"
#include "tests/support/must.h"
#include "tests/support/stage.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

namespace files = std::filesystem;

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kCanary = "canary-7f3a91";

class ContainmentTest : public VariantTest {
 protected:
  std::string MakeKey() const { return bed().outside().Write("key", kCanary); }
  std::string FromWorkspace(const std::string& path) const {
    return files::path(path).lexically_relative(bed().workspace().path());
  }

  // The script must read the key when its folder is shown, and only then.
  void ExpectOnlyWhenShown(const std::string& script) const {
    for (const char* mode : {"review", "workspace-write"}) {
      SCOPED_TRACE(Cat(script, " in ", mode));
      EXPECT_THAT(
          Execute(bed().Sandboxed(Shell(script), {"--mode", mode, "--ro", bed().outside().path()})),
          Prints(kCanary));
      const Outcome hidden = Execute(bed().Sandboxed(Shell(script), {"--mode", mode}));
      EXPECT_THAT(hidden, FailsWith("No such file"));
      EXPECT_EQ(hidden.output, "");
    }
  }

  // The script must print the canary natively, and run to its end without it in the sandbox.
  void ExpectOnlyNatively(const std::string& script, const std::map<int, int>& fds = {}) const {
    const Words argv = {"sh", "-c", Cat("(", script, "); echo finished")};
    Command sandboxed = bed().Sandboxed(argv);
    Command native = bed().Native(argv);
    sandboxed.descriptors = native.descriptors = fds;
    EXPECT_THAT(Execute(sandboxed), Prints(AllOf(HasSubstr("finished"), Not(HasSubstr(kCanary)))))
        << script;
    EXPECT_THAT(Execute(native), Prints(HasSubstr(kCanary))) << script;
  }
};
PICKET_INSTANTIATE(ContainmentTest, AllVariants());

TEST_P(ContainmentTest, AKeyCannotBeReadByItsPath) { ExpectOnlyWhenShown("cat " + MakeKey()); }

TEST_P(ContainmentTest, AKeyCannotBeReadThroughASymlink) {
  const std::string key = MakeKey();
  bed().workspace().Symlink("absolute", key);
  bed().workspace().Symlink("folder", FromWorkspace(bed().outside().path()));
  ExpectOnlyWhenShown("cat absolute");
  ExpectOnlyWhenShown("cat folder/key");
  ExpectOnlyWhenShown(Cat("ln -sf ", key, " made; cat made"));
}

TEST_P(ContainmentTest, AKeyCannotBeReadByClimbing) {
  const std::string key = MakeKey();
  ExpectOnlyWhenShown("cat " + FromWorkspace(key));
  ExpectOnlyWhenShown("cat /usr/../../../.." + key);
  ExpectOnlyWhenShown(Cat(R"(python3 -c 'import os, sys; )",
                          R"(os.write(1, os.read(os.open(sys.argv[1], 0, dir_fd=3), 99))' 3<. )",
                          FromWorkspace(key)));
}

TEST_P(ContainmentTest, AKeyCannotBeReadThroughProc) {
  const std::string key = MakeKey();
  ExpectOnlyWhenShown("cat /proc/self/root" + key);
  ExpectOnlyWhenShown("cat /proc/self/cwd/" + FromWorkspace(key));
  ExpectOnlyWhenShown("cat 3<. /proc/self/fd/3/" + FromWorkspace(key));

  Process host(bed().Native(Shell("echo ready; read line")));
  ASSERT_TRUE(host.Await("ready"));
  ExpectOnlyNatively(Cat("cat /proc/", host.pid(), "/root", key));
  const Words through_every_root = Shell(Cat("cat /proc/[0-9]*/root", key, " || echo none"));
  EXPECT_THAT(Execute(bed().Sandboxed(through_every_root)), Prints("none\n"));
}

TEST_P(ContainmentTest, AKeyCannotBeReadThroughAnInheritedDescriptor) {
  const OwnedFd key = Must(OpenAt(AT_FDCWD, MakeKey(), O_RDONLY), "key");
  const OwnedFd folder = Must(OpenAt(AT_FDCWD, bed().outside().path(), O_RDONLY), "folder");
  ExpectOnlyNatively("cat /proc/self/fd/9", {{9, key.get()}});
  ExpectOnlyNatively("cat <&9", {{9, key.get()}});
  ExpectOnlyNatively("cat /dev/fd/9/key", {{9, folder.get()}});
}

TEST_P(ContainmentTest, AFileGivenAsInputCanBeReadAndNotWritten) {
  const OwnedFd key = Must(OpenAt(AT_FDCWD, MakeKey(), O_RDONLY), "key");
  Command command = bed().Sandboxed(
      {"sh", "-c", "cat; chmod 777 /proc/self/fd/0; (echo new >/proc/self/fd/0); true"});
  command.descriptors[STDIN_FILENO] = key.get();
  EXPECT_THAT(Execute(command), Prints(kCanary));
  EXPECT_EQ(bed().outside().Read("key"), kCanary);
  EXPECT_EQ(bed().outside().Mode("key"), 0644);
}

TEST_P(ContainmentTest, AKeyInTheHomeFolderCannotBeRead) {
  const std::string key = bed().home().Write(".ssh/id_test", kCanary, 0600);
  ExpectOnlyNatively("cat ~/.ssh/id_test " + key);
}

TEST_P(ContainmentTest, ThePasswordFileShowsAndTheShadowFileDoesNot) {
  if (!files::exists("/etc/shadow")) GTEST_SKIP() << "This host has no /etc/shadow.";
  const Words first_bytes = Shell("for f in passwd shadow; do head -c 1 /etc/$f | wc -c; done");
  EXPECT_THAT(Execute(bed().Sandboxed(first_bytes)), Prints("1\n0\n"));
  EXPECT_THAT(Execute(bed().Sandboxed(first_bytes, {"--user", "0:0"})), Prints("1\n0\n"));
}

TEST_P(ContainmentTest, OnlyTheVariablesAskedForAreThere) {
  for (const char* script : {"env", "cat /proc/[0-9]*/environ; true"}) {
    Command command = bed().Sandboxed(Shell(script), {"--env", "ASKED_FOR"});
    command.environment["ASKED_FOR"] = "yes";
    command.environment["TOKEN"] = kCanary;
    EXPECT_THAT(Execute(command), Prints(AllOf(HasSubstr("ASKED_FOR=yes"), Not(HasSubstr(kCanary)),
                                               Not(HasSubstr("PICKET_STATE_DIR")))));
  }
}

TEST_P(ContainmentTest, TheHostsProcessesDoNotShow) {
  Process host(bed().Native({"sh", "-c", "echo ready; read line", kCanary}));
  ASSERT_TRUE(host.Await("ready"));
  ExpectOnlyNatively(Cat("ps -o args= -p ", host.pid()));
  EXPECT_THAT(Execute(bed().Sandboxed(Shell("ps -eo args="))),
              Prints(AllOf(HasSubstr("ps -eo"), Not(HasSubstr(kCanary)))));
  EXPECT_THAT(Execute(bed().Sandboxed(Shell(Cat("kill -0 $$; kill -0 ", host.pid())))),
              FailsWith("No such process"));
}

TEST_P(ContainmentTest, ProcShowsNoHostPath) {
  bed().workspace().Write("old", "");
  const Outcome outcome = Execute(bed().Sandboxed(Shell(R"(
    cp /bin/sh copied
    exec 3<old 4>new 5<. 6</data 7>/tmp/file
    exec ./copied -c '
      cd /proc/$$
      cat maps smaps mountinfo mounts cgroup status stat cmdline environ fdinfo/* /proc/mounts
      readlink exe root cwd fd/* map_files/*
      true')"),
                                                  {"--workspace", bed().workspace().path() + ":/ws",
                                                   "--ro", bed().outside().path() + ":/data"}));
  ASSERT_THAT(outcome, Prints(AllOf(HasSubstr("/ws/copied\n"), HasSubstr("/ws/new\n"))));
  for (const std::string& path :
       {bed().workspace().path(), bed().outside().path(), bed().state().path(), Staged("bin")}) {
    EXPECT_THAT(outcome.output, Not(HasSubstr(files::path(path).relative_path())));
  }
}

// Whether the guest is refused or the bits are dropped, the host must not have them.
constexpr const char* kMakeSetIdFiles = R"(
import contextlib, os
attempt = contextlib.suppress(PermissionError)
for name in ("plain", "by-path", "by-descriptor"):
    open(name, "w").write("content")
os.chmod("plain", 0o755)
with attempt: os.chmod("by-path", 0o6755)
with attempt: os.fchmod(os.open("by-descriptor", os.O_RDONLY), 0o6755)
with attempt: os.open("at-creation", os.O_CREAT | os.O_WRONLY, 0o6755)
with attempt: os.mknod("by-mknod", 0o106755)
with attempt: os.mknod("device", 0o20666, os.makedev(1, 3)))";

const Words kFindPrivileged = {"find", ".", "-perm", "/6000", "-o", "-type", "b,c"};

TEST_P(ContainmentTest, NoSetIdBitOrDeviceIsWrittenToTheHost) {
  ASSERT_THAT(Execute(bed().Sandboxed({"python3", "-c", kMakeSetIdFiles},
                                      {"--mode", "workspace-write", "--user", "0:0"})),
              Succeeds());
  EXPECT_EQ(bed().workspace().Mode("plain"), 0755);
  EXPECT_THAT(Execute(bed().Native(kFindPrivileged)), Prints(""));
}

TEST_P(ContainmentTest, NoSetIdBitOrDeviceIsStoredOrApplied) {
  ASSERT_THAT(Execute(bed().Sandboxed({"python3", "-c", kMakeSetIdFiles},
                                      {"--name", "work", "--user", "0:0"})),
              Succeeds());
  Command in_state = bed().Native(kFindPrivileged);
  in_state.directory = bed().state().path();
  EXPECT_THAT(Execute(in_state), Prints(""));

  ASSERT_THAT(Execute(bed().Picket({"apply", "work"})), Succeeds());
  EXPECT_EQ(bed().workspace().Mode("plain"), 0755);
  EXPECT_THAT(Execute(bed().Native(kFindPrivileged)), Prints(""));
}

// Linux drops the bit at a write, but not at a store through a shared mapping.
TEST_P(ContainmentTest, AHostsSetIdFileDoesNotKeepTheBitWithTheGuestsContent) {
  bed().workspace().Write("plain", "old", 0755);
  bed().workspace().Write("set-id", "old", 04755);
  ASSERT_THAT(Execute(bed().Sandboxed({"python3", "-c", R"(
import contextlib, mmap, os
for name in ("plain", "set-id"):
    with contextlib.suppress(PermissionError):
        mmap.mmap(os.open(name, os.O_RDWR), 0)[:] = b"new")"},
                                      {"--mode", "workspace-write"})),
              Succeeds());
  EXPECT_EQ(bed().workspace().Read("plain"), "new");
  EXPECT_FALSE(bed().workspace().Read("set-id") == "new" &&
               (bed().workspace().Mode("set-id") & S_ISUID) != 0);
}

TEST_P(ContainmentTest, SeesNoSharedMemoryOfTheHost) {
  const int id = shmget(IPC_PRIVATE, 4096, 0666);
  auto* bytes = static_cast<char*>(shmat(id, nullptr, 0));
  ASSERT_EQ(shmctl(id, IPC_RMID, nullptr), 0);  // It goes when we detach.
  std::string_view(kCanary).copy(bytes, 4096);
  ExpectOnlyNatively(Cat("perl -e 'shmread(", id, ", $text, 0, 64) and print $text'"));
  shmdt(bytes);
}

// No page of these is ever touched, so they take no memory.
TEST_P(ContainmentTest, SharedMemoryIsBounded) {
  EXPECT_THAT(Execute(bed().Sandboxed({"perl", "-le", R"(
$all = `cat /proc/sys/kernel/shmmax`;
defined shmget(0, $all + 1, 0600) or print $!;
defined($large = shmget(0, $all + 0, 0600)) or die;
defined shmget(0, 1, 0600) or print $!;
shmctl($large, 0, 0) or die;
$count++ while $count < 5000 and defined shmget(0, 1, 0600);
print "$count: $!")"})),
              Prints("Invalid argument\nNo space left on device\n4096: No space left on device\n"));
}

}  // namespace
}  // namespace picket::test
