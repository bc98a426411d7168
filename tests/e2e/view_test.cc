// What the guest is shown, and where: the defaults, --workspace, --ro, --rw and --rootfs.

#include <filesystem>

#include "base/strings.h"
#include "tests/support/testbed.h"
#include "tests/support/tree.h"

namespace picket::test {
namespace {

using ViewTest = VariantTest;
PICKET_INSTANTIATE(ViewTest, EachStarter());

TEST_P(ViewTest, StartsInTheWorkspaceAtItsOwnPath) {
  EXPECT_THAT(Execute(bed().Sandboxed({"pwd", "-P"})), Prints(bed().workspace().path() + "\n"));
}

TEST_P(ViewTest, ShowsAnotherWorkspaceAtAnotherPath) {
  bed().outside().Write("file", "content\n");
  EXPECT_THAT(Execute(bed().Sandboxed(Shell("pwd -P; cat file"),
                                      {"--workspace", bed().outside().path() + ":/project"})),
              Prints("/project\ncontent\n"));
}

TEST_P(ViewTest, TheHostsProgramsAreReadOnly) {
  EXPECT_THAT(
      Execute(bed().Sandboxed(Shell("test -w /tmp; test ! -w /usr/bin; test ! -w /bin/sh"))),
      Succeeds());
}

TEST_P(ViewTest, TemporaryFilesAndHomeArePrivate) {
  const std::string name = std::filesystem::path(bed().outside().path()).filename() += "-guest";
  const std::string paths = Cat(" /tmp/", name, " /dev/shm/", name, " ~/", name);
  const Words count = Shell(Cat("ls", paths, " 2>/dev/null | wc -l"));
  EXPECT_THAT(Execute(bed().Sandboxed(Shell(Cat("touch", paths, "; ", count.back())))),
              Prints("3\n"));
  EXPECT_THAT(Execute(bed().Native(count)), Prints("0\n"));
  EXPECT_THAT(Execute(bed().Sandboxed(count)), Prints("0\n"));
}

TEST_P(ViewTest, RoShowsAFolderThatCannotBeChanged) {
  bed().outside().Write("file", "content\n");
  const Words options = {"--ro", bed().outside().path() + ":/data/set"};
  EXPECT_THAT(Execute(bed().Sandboxed({"cat", "/data/set/file"}, options)), Prints("content\n"));
  for (const char* script : {"echo new >file", "touch new", "rm file", "chmod 600 file"}) {
    EXPECT_THAT(Execute(bed().Sandboxed(Shell(Cat("cd /data/set; ", script)), options)),
                FailsWith("Read-only file system"));
  }
  EXPECT_EQ(ReadTree(bed().outside().path()), (Tree{{"file", "644 file: content\n"}}));
}

TEST_P(ViewTest, RoShowsOneFileWithoutItsNeighbours) {
  const std::string shown = bed().outside().Write("shown", "content\n");
  bed().outside().Write("neighbour", "");
  EXPECT_THAT(Execute(bed().Sandboxed(Shell(Cat("cat ", shown, "; ls ", bed().outside().path())),
                                      {"--ro", shown})),
              Prints("content\nshown\n"));
}

TEST_P(ViewTest, RwWritesThroughWhileTheWorkspaceIsHeldBack) {
  ASSERT_THAT(Execute(bed().Sandboxed(Shell("echo new >held; cp held /cache/written"),
                                      {"--rw", bed().outside().path() + ":/cache"})),
              Succeeds());
  EXPECT_EQ(bed().outside().Read("written"), "new\n");
  EXPECT_FALSE(bed().workspace().Exists("held"));
}

TEST_P(ViewTest, RoInsideRwStaysReadOnly) {
  const std::string inner = bed().outside().MakeDirectory("inner");
  const Words options = {"--ro", inner, "--rw", bed().outside().path()};
  EXPECT_THAT(Execute(bed().Sandboxed({"touch", inner + "/../new"}, options)), Succeeds());
  EXPECT_THAT(Execute(bed().Sandboxed({"touch", inner + "/new"}, options)),
              FailsWith("Read-only file system"));
  EXPECT_TRUE(bed().outside().Exists("new"));
  EXPECT_FALSE(bed().outside().Exists("inner/new"));
}

class RootfsTest : public VariantTest {
 protected:
  void SetUp() override {
    VariantTest::SetUp();
    if (IsSkipped()) return;
    const Scratch& root = bed().outside();
    root.Write("bin/busybox", ReadFile("/bin/busybox"), 0755);
    for (const char* applet : {"sh", "cat", "rm", "readlink"}) {
      root.Symlink(Cat("bin/", applet), "/bin/busybox");
    }
    root.Write("etc/release", "tiny\n");
  }

  Outcome Inside(const std::string& script) const {
    return Execute(
        bed().Sandboxed(Shell(script), {"--rootfs", bed().outside().path(), "--name", "tiny"}));
  }
};
PICKET_INSTANTIATE(RootfsTest, AllVariants());

TEST_P(RootfsTest, ReplacesTheHostsProgramsAndKeepsTheWorkspace) {
  bed().workspace().Write("file", "content\n");
  EXPECT_THAT(Inside("cat /etc/release file /dev/null; readlink /proc/$$/exe; test ! -e /usr/bin"),
              Prints("tiny\ncontent\n/bin/busybox\n"));
}

TEST_P(RootfsTest, SymlinksResolveInsideIt) {
  bed().outside().Symlink("absolute", "/etc/release");
  bed().outside().Symlink("climbing", "../../../../etc/release");
  EXPECT_THAT(Inside("cat /absolute /climbing"), Prints("tiny\ntiny\n"));
}

TEST_P(RootfsTest, ChangesStayInTheSandbox) {
  const Tree before = ReadTree(bed().outside().path());
  ASSERT_THAT(Inside("echo changed >>/etc/release; rm /bin/readlink"), Succeeds());
  EXPECT_THAT(Inside("cat /etc/release; test ! -e /bin/readlink"), Prints("tiny\nchanged\n"));
  EXPECT_EQ(ReadTree(bed().outside().path()), before);
}

}  // namespace
}  // namespace picket::test
