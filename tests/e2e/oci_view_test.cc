// What a container sees, and which calls it may make, through `picket-oci run`.

#include <sys/stat.h>

#include <filesystem>

#include "base/strings.h"
#include "tests/support/bundle.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

using testing::HasSubstr;

class OciViewTest : public BundleTest {
 protected:
  const Scratch& folder() { return bundle().folder(); }

  // `options` is the inside of a JSON array.
  void Mount(const std::string& type, const std::string& source, const std::string& destination,
             std::string options = "") {
    // As engines do, and as runc needs.
    if (type.ends_with("bind")) options += Cat(options.empty() ? "" : ", ", "\"", type, "\"");
    bundle().Append(
        "/mounts", Cat(R"({"type": ")", type, R"(", "source": ")", source, R"(", "destination": ")",
                       destination, R"(", "options": [)", options, "]}"));
  }

  // The script may use `why COMMAND`, which prints the reason for which the command fails.
  Command Script(const std::string& script) {
    return bundle().Run(R"sh(why() { ("$@") 2>&1 | sed 's/.*: //'; }; )sh" + script);
  }

  // Runs the container in a mount namespace in which `setup` has run, in the bundle's folder.
  Command After(const std::string& setup, const std::string& script) {
    Command command = Script(script);
    command.argv.insert(command.argv.begin(),
                        {"unshare", "--mount", "sh", "-ec", setup + "\nexec \"$@\"", "sh"});
    return command;
  }

  void Restrict(const std::string& rules) {
    bundle().Patch(Cat(R"({"linux": {"seccomp": {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [)",
                       rules, "]}}}"));
  }

  std::string OnHost(const std::string& script) {
    return Execute({.argv = {"sh", "-ec", script}, .directory = folder().path()}).output;
  }
};

TEST_F(OciViewTest, OwnersAndSetIdBitsReachTheRootAndVolumes) {
  Mount("bind", folder().MakeDirectory("volume"), "/data");
  ASSERT_THAT(Execute(Script(R"(for at in /tmp /data; do
      cd $at; echo x > program; chown 7:8 program; chmod 6755 program; cp -p program copy
      mkdir shared; chgrp 9 shared; chmod 2775 shared; mkdir shared/child; mkfifo -m 600 pipe
    done)")),
              Succeeds());
  for (const char* place : {"rootfs/tmp", "volume"}) {
    EXPECT_EQ(OnHost(Cat("cd ", place, "; stat -c '%A %u:%g' program copy shared/child pipe")),
              "-rwsr-sr-x 7:8\n-rwsr-sr-x 7:8\ndrwxr-sr-x 0:9\nprw------- 0:0\n");
  }
}

TEST_F(OciViewTest, AReadOnlyRootStillGetsItsMountPointsAndWorkingDirectory) {
  bundle().Patch(R"({"root": {"readonly": true}, "process": {"cwd": "/new/place"}})");
  Mount("bind", folder().MakeDirectory("volume"), "/open");
  Mount("bind", folder().Path("volume"), "/shut", R"("ro")");
  Mount("bind", folder().Write("note", "text\n"), "/etc/note");
  EXPECT_THAT(Execute(Script(R"(pwd; why touch /a; why touch /shut/a; touch /open/a; ls /shut
                                echo more >> /etc/note; why rm /etc/note)")),
              Prints("/new/place\nRead-only file system\nRead-only file system\na\n"
                     "Read-only file system\n"));
  EXPECT_EQ(folder().Read("note"), "text\nmore\n");
  EXPECT_EQ(OnHost("cd rootfs; find . -path ./bin -prune -o -print | sort | xargs"),
            ". ./dev ./etc ./etc/group ./etc/note ./etc/passwd ./new ./new/place ./open ./proc "
            "./shut ./sys ./tmp\n");
}

TEST_F(OciViewTest, MountsGoInOrderAndSymlinksStayInside) {
  folder().Write("first/file", "first\n");
  folder().Write("second/file", "second\n");
  folder().Symlink("second/link", "/../../run/real");
  folder().Symlink("rootfs/var/run", "../run");
  Mount("bind", "first", "/a/covered");
  Mount("bind", "second", "/a");
  Mount("bind", "first", "/a/nested");
  Mount("tmpfs", "tmpfs", "/var/run");
  Mount("bind", "first/file", "/a/link");
  EXPECT_THAT(Execute(Script("ls /a | xargs; cat /a/nested/file /run/real; stat -fc %T /run")),
              Prints("file link nested\nfirst\nfirst\ntmpfs\n"));
  EXPECT_TRUE(folder().Exists("second/nested"));
  EXPECT_TRUE(std::filesystem::is_empty(folder().Path("rootfs/run")));
}

TEST_F(OciViewTest, OnlyRbindTakesMountsBeneathItsSource) {
  const std::string setup = "mount -t tmpfs none volume/below; touch volume/below/file";
  folder().MakeDirectory("volume/below");
  Mount("rbind", "volume", "/a", R"("ro")");
  EXPECT_THAT(Execute(After(setup, "ls /a/below; why rm /a/below/file")),
              Prints("file\nRead-only file system\n"));
  Mount("bind", "volume", "/b");
  EXPECT_THAT(Execute(After(setup, "true")).errors, HasSubstr("mounts[8]: "));
}

TEST_F(OciViewTest, TmpfsHasItsSizeOwnerModeAndCopy) {
  folder().Write("rootfs/seeded/deep/file", "seed\n", 04751);
  folder().Symlink("rootfs/seeded/link", "deep/file");
  chmod(folder().Path("rootfs/seeded").c_str(), 0710);
  Mount("tmpfs", "tmpfs", "/small", R"("size=64k", "mode=750", "uid=5", "gid=6")");
  Mount("tmpfs", "tmpfs", "/plain");
  Mount("tmpfs", "tmpfs", "/seeded", R"("tmpcopyup")");
  EXPECT_THAT(Execute(Script(R"(stat -c '%a %u:%g' /small /plain /seeded /seeded/deep/file
                                head -c 100000 /dev/zero > /small/a 2>/dev/null || wc -c < /small/a
                                echo more >> /seeded/link; cat /seeded/deep/file)")),
              Prints("750 5:6\n1777 0:0\n710 0:0\n4751 0:0\n65536\nseed\nmore\n"));
  EXPECT_EQ(folder().Read("rootfs/seeded/deep/file"), "seed\n");

  Mount("tmpfs", "tmpfs", "/bad", R"("size=much")");
  EXPECT_THAT(Execute(Script("true")).errors, HasSubstr("mounts[10]: "));
}

TEST_F(OciViewTest, NoexecHoldsAndProcMountsSaysSo) {
  Mount("tmpfs", "tmpfs", "/inert", R"("noexec", "size=8m")");
  Mount("tmpfs", "tmpfs", "/live");
  EXPECT_THAT(Execute(Script(R"(cp /bin/busybox /inert/echo; cp /bin/busybox /live/echo
                                why /inert/echo ran; why /live/echo ran; grep /inert /proc/mounts)")),
              Prints("Permission denied\nran\n"
                     "tmpfs /inert tmpfs rw,nodev,noexec,size=8m 0 0\n"));
}

TEST_F(OciViewTest, DevHasTheDefaultsAndHarmlessAdditions) {
  bundle().Patch(R"({"linux": {"devices": [
      {"path": "/dev/more/zero", "type": "c", "major": 1, "minor": 5, "fileMode": 384, "uid": 3},
      {"path": "/dev/pipe", "type": "p"}]}})");
  Mount("bind", "/dev/null", "/etc/group");
  EXPECT_THAT(Execute(Script(R"(ls /dev | xargs; stat -c '%A %u %t:%T' /dev/more/zero /dev/pipe
                                head -c 3 /dev/more/zero | wc -c; cat /etc/group
                                touch /dev/mine /dev/shm/mine; exec 3<> /dev/ptmx
                                stat -c '%a %g' /dev/pts/0)")),
              Prints("fd full more mqueue null pipe ptmx pts random shm stderr stdin stdout tty "
                     "urandom zero\ncrw------- 3 1:5\nprw-rw-rw- 0 0:0\n3\n620 5\n"));
  EXPECT_TRUE(std::filesystem::is_empty(folder().Path("rootfs/dev")));
}

TEST_F(OciViewTest, TheConsoleIsTheTerminalOfTheFirstProcess) {
  bundle().Patch(R"({"process": {"terminal": true}})");
  Command command = Script("test -c /dev/console; echo hello > /dev/console");
  command.terminal = WindowSize{};
  EXPECT_THAT(Execute(command).output, HasSubstr("hello"));
}

TEST_F(OciViewTest, MaskedAndReadOnlyPathsHoldAndMissingOnesAreIgnored) {
  folder().Write("rootfs/secrets/key", "key\n");
  folder().Write("rootfs/kept/file", "kept\n");
  Mount("tmpfs", "tmpfs", "/kept/deep/scratch");
  bundle().Patch(R"({"linux": {
      "maskedPaths": ["/secrets", "/etc/group", "/proc/cpuinfo", "/sys/devices", "/no/such"],
      "readonlyPaths": ["/kept", "/etc/passwd", "/proc/sys", "/dev/shm", "/no/such"]}})");
  EXPECT_THAT(Execute(Script(R"(ls /secrets /sys/devices | xargs; cat /etc/group /proc/cpuinfo
      cat /kept/file; touch /kept/deep/scratch/a /etc/a
      for at in /kept/file /kept/deep/a /etc/passwd /secrets/a /dev/shm/a; do why touch $at; done |
        uniq -c | xargs
      why mv /kept /other; cat /proc/sys/kernel/ostype; grep -c '/proc/sys proc ro' /proc/mounts)")),
              Prints("/secrets: /sys/devices:\nkept\n5 Read-only file system\n"
                     "Device or resource busy\nLinux\n1\n"));
}

TEST_F(OciViewTest, SysctlsShow) {
  bundle().Patch(R"({"linux": {"sysctl": {"kernel.shmmax": "8192", "net.ipv4.ip_forward": "1"}}})");
  EXPECT_THAT(Execute(Script("sysctl -n kernel.shmmax net.ipv4.ip_forward")), Prints("8192\n1\n"));
}

TEST_F(OciViewTest, FilesKeepTheirIdentityWhenOverlayfsCopiesThemUp) {
  folder().Write("rootfs/old/deep/plain", "a\n");
  for (const std::string name : {"linked", "moved"}) {
    std::filesystem::create_hard_link(folder().Write("rootfs/old/" + name, "a\n"),
                                      folder().Path("rootfs/" + name));
  }
  bundle().Patch(R"({"root": {"path": "merged"}})");
  const std::string setup =
      "mkdir merged top; mount -t tmpfs none top; mkdir top/upper top/work\n"
      "mount -t overlay -o lowerdir=rootfs,upperdir=top/upper,workdir=top/work none merged";
  EXPECT_THAT(Execute(After(setup, R"(cd /old/deep; exec 3< plain 4< ../linked 5< ../moved
      touch new; sleep 0.05; ls /old/deep > /dev/null; touch another; pwd -P
      exec 6>> plain 7>> ../linked; echo bb >&6; echo ccc >&7; mv ../moved ../there
      for fd in 3 4 5 6 7; do echo $(readlink /proc/self/fd/$fd) $(stat -Lc %s /dev/fd/$fd); done)")),
              Prints("/old/deep\n/old/deep/plain 5\n/old/linked 6\n/old/there 2\n"
                     "/old/deep/plain 5\n/old/linked 6\n"));
}

TEST_F(OciViewTest, TheHostsEditsShowAndItsLocksCountOnReadOnlyVolumes) {
  const std::string lock = folder().Write("volume/lock", "");
  Mount("bind", "volume", "/data", R"("ro")");
  // Busybox has no flock.
  for (const char* path : {"/usr", "/lib", "/lib64"}) Mount("rbind", path, path, R"("ro")");
  Process container(Script(R"(exec 3< /data/lock; flock 3; cat /etc/group > /dev/null; echo ready
                              read -r line; cat /etc/group /added/file)"));
  ASSERT_TRUE(container.Await("ready"));
  EXPECT_EQ(Execute({{"flock", "--nonblock", lock, "true"}}).exit_code, 1);
  OnHost("cd rootfs; rm etc/group; echo new > etc/group; mkdir added; echo added > added/file");
  container.Send("go\n");
  EXPECT_THAT(container.Finish(), Prints("ready\nnew\nadded\n"));
  EXPECT_THAT(Execute({{"flock", "--nonblock", lock, "true"}}), Succeeds());
}

TEST_F(OciViewTest, AProfileFailsDirectAndEmulatedCallsByTheirArguments) {
  Restrict(R"({"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO", "errnoRet": 31},
              {"names": ["mount"], "action": "SCMP_ACT_ERRNO", "errnoRet": 30},
              {"names": ["kill"], "action": "SCMP_ACT_ERRNO",
               "args": [{"index": 1, "op": "SCMP_CMP_GT", "value": 20}]})");
  EXPECT_THAT(Execute(Script(R"(why mkdir /a; touch /a; why /bin/kill -WINCH 1; kill -CHLD 1
                                why mount -r -t tmpfs none /tmp)")),
              Prints("Too many links\nOperation not permitted\nRead-only file system\n"));
}

TEST_F(OciViewTest, AProfileKillsAndTraps) {
  Restrict(R"({"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_KILL_PROCESS"},
              {"names": ["sync"], "action": "SCMP_ACT_KILL"},
              {"names": ["chdir", "kill"], "action": "SCMP_ACT_TRAP"})");
  const Outcome outcome = Execute(Script(R"(set +e; trap 'echo trapped' SYS
      /bin/mkdir /a; echo $?; /bin/sync; echo $?; cd /tmp; kill -0 1; trap '' SYS; exec mkdir /a)"));
  EXPECT_EQ(outcome.output, "159\n159\ntrapped\ntrapped\n");
  EXPECT_EQ(outcome.exit_code, 159);
  EXPECT_FALSE(folder().Exists("rootfs/a"));
}

TEST_F(OciViewTest, AProfileSparesPicketsOwnCallsAndBindsExecToo) {
  // Busybox needs none of these for the script. The loader, a wait and a new descriptor do.
  Restrict(R"({"names": ["poll", "socketpair", "recvmsg", "setsid", "fork", "mkdir", "mkdirat"],
               "action": "SCMP_ACT_KILL_PROCESS"},
              {"names": ["mmap"], "action": "SCMP_ACT_KILL_PROCESS",
               "args": [{"index": 2, "op": "SCMP_CMP_MASKED_EQ", "value": 4, "valueTwo": 4}]})");
  Process container(Script("mkfifo /a; exec 3<> /dev/ptmx; echo ready; cat /a"));
  ASSERT_TRUE(container.Await("ready"));
  EXPECT_EQ(Execute(bundle().Exec("exec mkdir /b")).exit_code, 159);
  EXPECT_THAT(Execute(bundle().Exec("echo through > /a")), Succeeds());
  EXPECT_THAT(container.Finish(), Prints("ready\nthrough\n"));
}

TEST_F(OciViewTest, AProfileCannotWidenTheTable) {
  Restrict(R"({"names": ["unshare"], "action": "SCMP_ACT_ALLOW"})");
  EXPECT_THAT(Execute(Script("unshare true; why unshare --user true")),
              Prints("Operation not permitted\n"));
}

}  // namespace
}  // namespace picket::test
