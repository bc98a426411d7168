// The host goes on editing a workspace while a guest runs in it.

#include "tests/support/testbed.h"

namespace picket::test {
namespace {

class HostEditTest : public VariantTest {
 protected:
  // The guest must print "ready", and succeed once the host has run `edit`.
  static void ExpectNoticed(const Words& guest, const std::string& edit) {
    for (const char* mode : {"review", "workspace-write", "read-only"}) {
      SCOPED_TRACE(mode);
      const Testbed bed(GetParam());
      bed.workspace().Write("folder/file", "old\n");
      bed.workspace().Write("folder/other", "other\n");
      Command command = bed.Sandboxed(guest, {"--mode", mode});
      command.deadline = std::chrono::seconds(30);
      Process process(command);
      ASSERT_TRUE(process.Await("ready")) << process.so_far();
      ASSERT_THAT(Execute(bed.Native(Shell(edit))), Succeeds());
      ASSERT_THAT(process.Finish(), Succeeds());
    }
  }

  // The guest first finds `condition` false, which gives every cache the old answer.
  static void ExpectSeen(const std::string& edit, const std::string& condition) {
    ExpectNoticed(Shell("check() { " + condition + R"(; }
                        if check; then exit 1; fi
                        echo ready
                        until check; do sleep 0.01; done)"),
                  edit);
  }

  static void ExpectEvent(const std::string& watched, const std::string& edit,
                          const std::string& event) {
    ExpectNoticed({"node", "-e", R"(
      const [, path, wanted] = process.argv;
      const watcher = require("fs").watch(path, (kind, name) => {
        if (`${kind} ${name}` === wanted) watcher.close();
      });
      console.log("ready");)",
                   watched, event},
                  edit);
  }
};
PICKET_INSTANTIATE(HostEditTest, EachStarter());

TEST_P(HostEditTest, ANestedGrantOutlastsTheFolderAboveIt) {
  bed().workspace().Write("a/b/kept/file", "old\n");
  Process process(bed().Sandboxed(Shell(R"(
    test -e a/b/kept/file
    echo ready
    while test -e a; do sleep 0.01; done
    echo gone
    until test -e a; do sleep 0.01; done
    echo new >a/b/free
    echo new >a/b/kept/file)"),
                                  {"--mode", "workspace-write", "--ro", "a/b/kept"}));
  ASSERT_TRUE(process.Await("ready")) << process.so_far();
  ASSERT_THAT(Execute(bed().Native({"mv", "a", "away"})), Succeeds());
  ASSERT_TRUE(process.Await("gone")) << process.so_far();
  ASSERT_THAT(Execute(bed().Native({"mv", "away", "a"})), Succeeds());
  EXPECT_THAT(process.Finish(), FailsWith("Read-only file system"));
  EXPECT_EQ(bed().workspace().Read("a/b/free"), "new\n");
  EXPECT_EQ(bed().workspace().Read("a/b/kept/file"), "old\n");
}

TEST_P(HostEditTest, ANewFileShows) { ExpectSeen("touch folder/new", "test -e folder/new"); }

TEST_P(HostEditTest, ANewFileIsListed) { ExpectSeen("touch folder/new", "ls folder | grep new"); }

TEST_P(HostEditTest, ARemovedFileGoes) { ExpectSeen("rm folder/file", "test ! -e folder/file"); }

TEST_P(HostEditTest, ANewSizeShows) {
  ExpectSeen("echo more >>folder/file", "test $(stat -c %s folder/file) = 9");
}

TEST_P(HostEditTest, ANewModeShows) { ExpectSeen("chmod +x folder/file", "test -x folder/file"); }

TEST_P(HostEditTest, AFileSavedByRenamingShows) {
  ExpectSeen("echo new >saved; mv saved folder/file", "grep new folder/file");
}

TEST_P(HostEditTest, AReplacedFolderShows) {
  ExpectSeen("mv folder moved; mkdir folder; echo new >folder/file",
             "grep new folder/file && grep old moved/file && test ! -e folder/other");
}

TEST_P(HostEditTest, CreatingRaisesAnEvent) {
  ExpectEvent("folder", "touch folder/new", "rename new");
}

TEST_P(HostEditTest, RemovingRaisesAnEvent) {
  ExpectEvent("folder", "rm folder/file", "rename file");
}

TEST_P(HostEditTest, WritingRaisesAnEventOnTheFolderAndOnTheFile) {
  ExpectEvent("folder", "echo more >>folder/file", "change file");
  ExpectEvent("folder/file", "echo more >>folder/file", "change file");
}

TEST_P(HostEditTest, AFolderThatTheGuestChangedStillShowsTheHostsEdits) {
  bed().workspace().Write("folder/old", "");
  Process guest(bed().Sandboxed(Shell(R"(
    touch folder/guest
    echo ready
    until test -e folder/host; do sleep 0.01; done
    ls folder)")));
  ASSERT_TRUE(guest.Await("ready")) << guest.so_far();
  bed().workspace().Write("folder/host", "");
  EXPECT_THAT(guest.Finish(), Prints("ready\nguest\nhost\nold\n"));
}

}  // namespace
}  // namespace picket::test
