// The default mode from end to end: run, diff, apply.

#include <regex>

#include "base/strings.h"
#include "tests/support/testbed.h"
#include "tests/support/tree.h"

namespace picket::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

void Seed(const Scratch& folder) {
  folder.Write("notes", "one\ntwo\nthree\n");
  folder.Write("tool", "#!/bin/sh\n", 0755);
  folder.Write("image", std::string("\x89PNG\0\1\2\xff", 8));
  folder.Write("docs/guide", "guide\n");
  folder.Write("docs/deep/größe.txt", "size\n");
  folder.Symlink("latest", "docs/guide");
}

class ReviewTest : public VariantTest {
 protected:
  void SetUp() override {
    VariantTest::SetUp();
    if (!IsSkipped()) Seed(bed().workspace());
  }

  Tree Host() const { return ReadTree(bed().workspace().path()); }
  Outcome Work(const std::string& script) const {
    return Execute(bed().Sandboxed(Shell(script), {"--name", "work"}));
  }
  Outcome Diff() const { return Execute(bed().Picket({"diff", "work"})); }
  Outcome Apply() const { return Execute(bed().Picket({"apply", "work"})); }

  // What `command` makes of a fresh copy of the workspace, run natively.
  static Tree Natively(const Words& argv, const std::string& input = "") {
    const Testbed twin(GetParam());
    Seed(twin.workspace());
    Command command = twin.Native(argv);
    command.input = input;
    EXPECT_THAT(Execute(command), Succeeds()) << input;
    return ReadTree(twin.workspace().path());
  }

  // The script's changes must be held back, and then arrive by either road.
  void ExpectCarried(const std::string& script) const {
    const Tree before = Host();
    const Tree wanted = Natively(Shell(script));
    ASSERT_NE(wanted, before);

    ASSERT_THAT(Work(script), Succeeds());
    EXPECT_EQ(Host(), before);
    const Outcome diff = Diff();
    ASSERT_THAT(diff, Succeeds());
    EXPECT_EQ(Natively({"git", "apply"}, diff.output), wanted) << diff.output;
    ASSERT_THAT(Apply(), Succeeds());
    EXPECT_EQ(Host(), wanted);
  }
};
PICKET_INSTANTIATE(ReviewTest, EachStarter());

TEST_P(ReviewTest, RemovingEverythingLeavesTheHostIntactAndShowsInTheDiff) {
  const Tree before = Host();
  const Outcome run = Execute(bed().Sandboxed(Shell("rm -rf ./*; ls -A")));
  ASSERT_THAT(run, Prints(""));
  EXPECT_EQ(Host(), before);

  std::smatch hint;
  ASSERT_TRUE(std::regex_search(run.errors, hint, std::regex(R"(picket diff ([\w-]+))"))) << run;
  const Outcome diff = Execute(bed().Picket({"diff", hint[1]}));
  ASSERT_THAT(diff, Prints(AllOf(HasSubstr("deleted file mode"), HasSubstr("-three\n"))));
  EXPECT_EQ(Natively({"git", "apply"}, diff.output), Tree());
}

TEST_P(ReviewTest, CarriesText) {
  ExpectCarried("sed -i s/two/2/ notes; printf 'no newline' >>docs/guide; : >empty; rm tool");
}

TEST_P(ReviewTest, CarriesBinaryFiles) {
  ExpectCarried(R"(printf '\0\377' >>image; seq 100000 | gzip -n >docs/numbers.gz)");
}

TEST_P(ReviewTest, CarriesModes) {
  ExpectCarried("chmod +x notes; chmod -x tool; echo new >script; chmod 755 script");
}

TEST_P(ReviewTest, CarriesSymlinks) {
  ExpectCarried("ln -sfn notes latest; ln -s /nowhere dangling; ln -s ../notes docs/up");
}

TEST_P(ReviewTest, CarriesUnusualNames) {
  ExpectCarried(R"sh(
    echo more >>docs/deep/größe.txt
    mkdir 日本語
    for name in '日本語/a b' 'quo"te' 'back\slash' "$(printf 'new\nline')" "$(printf 'latin\351')"; do
      echo content >"$name"
    done)sh");
}

TEST_P(ReviewTest, CarriesARenamedDirectory) {
  ExpectCarried("mv docs manual; echo more >>manual/guide; mkdir docs; echo new >docs/other");
}

TEST_P(ReviewTest, CarriesSwappedFiles) { ExpectCarried("mv notes x; mv tool notes; mv x tool"); }

TEST_P(ReviewTest, CarriesChangesOfType) {
  ExpectCarried(R"(
    rm -r docs latest notes tool
    echo file >docs
    echo file >latest
    mkdir notes
    echo inside >notes/file
    ln -s image tool)");
}

TEST_P(ReviewTest, ReadingChangesNothing) {
  ASSERT_THAT(Work("cat notes latest; ls -R; echo brief >gone; rm gone"), Succeeds());
  EXPECT_THAT(Diff(), Prints(""));
}

TEST_P(ReviewTest, AppliesOnlyTheNamedPaths) {
  ASSERT_THAT(Work("echo new >notes; echo new >docs/guide"), Succeeds());
  ASSERT_THAT(Execute(bed().Picket({"apply", "work", "docs"})), Succeeds());
  EXPECT_EQ(bed().workspace().Read("docs/guide"), "new\n");
  EXPECT_EQ(bed().workspace().Read("notes"), "one\ntwo\nthree\n");
  EXPECT_THAT(Diff(), Prints(AllOf(HasSubstr("notes"), Not(HasSubstr("guide")))));
}

TEST_P(ReviewTest, ApplyKeepsWhatTheHostChangedInOtherFiles) {
  ASSERT_THAT(Work("echo guest >notes"), Succeeds());
  bed().workspace().Write("docs/guide", "host\n");
  ASSERT_THAT(Apply(), Succeeds());
  EXPECT_EQ(bed().workspace().Read("notes"), "guest\n");
  EXPECT_EQ(bed().workspace().Read("docs/guide"), "host\n");
}

TEST_P(ReviewTest, ApplyRefusesToOverwriteWhatTheHostChanged) {
  ASSERT_THAT(Work("echo guest >notes; rm tool; echo guest >added"), Succeeds());
  for (const char* name : {"notes", "tool", "added"}) bed().workspace().Write(name, "the host's\n");
  const Tree before = Host();
  EXPECT_THAT(Apply(), AllOf(FailsWith("notes"), FailsWith("tool"), FailsWith("added")));
  EXPECT_EQ(Host(), before);
  EXPECT_THAT(Work("cat notes added"), Prints("guest\nguest\n"));
}

TEST_P(ReviewTest, AHostEditThatTheGuestNeverReadIsAConflictHoweverItSaves) {
  for (const char* name : {"renamed", "chmod", "reread"}) bed().workspace().Write(name, "");
  Process guest(bed().Sandboxed(Shell(R"(
      sleep 0.02  # Files have a coarse clock, by which the edits must come after the start.
      echo ready; read go
      mv renamed renamed~; chmod u+w chmod; cat reread
      for name in renamed chmod reread; do echo guest >$name; done; rm renamed~)"),
                                {"--name", "box"}));
  ASSERT_TRUE(guest.Await("ready"));
  for (const char* name : {"renamed", "chmod", "reread"}) bed().workspace().Write(name, "host");
  guest.Send("\n");
  ASSERT_THAT(guest.Finish(), Succeeds());
  EXPECT_THAT(Execute(bed().Picket({"apply", "box"})),
              AllOf(FailsWith("renamed"), FailsWith("chmod"), testing::Not(FailsWith("reread"))));
}

TEST_P(ReviewTest, ApplyHoldsBackASymlinkInAGitDirectory) {
  ASSERT_THAT(Work("mkdir -p .git; ln -s ../notes .git/COMMIT_EDITMSG; echo >.git/index"),
              Succeeds());
  EXPECT_THAT(Apply().errors, HasSubstr("COMMIT_EDITMSG"));
  EXPECT_FALSE(bed().workspace().Exists(".git/COMMIT_EDITMSG"));
  EXPECT_TRUE(bed().workspace().Exists(".git/index"));
}

TEST_P(ReviewTest, ApplyDoesNotFollowASymlinkThatReplacedAFolder) {
  ASSERT_THAT(Work("echo guest >docs/added"), Succeeds());
  ASSERT_THAT(Execute(bed().Native(Shell("mv docs real"))), Succeeds());
  bed().workspace().Symlink("docs", bed().outside().path());
  EXPECT_THAT(Apply(), FailsWith("docs"));
  EXPECT_EQ(ReadTree(bed().outside().path()), Tree());

  ASSERT_THAT(Execute(bed().Native(Shell("rm docs; mv real docs"))), Succeeds());
  ASSERT_THAT(Apply(), Succeeds());
  EXPECT_EQ(bed().workspace().Read("docs/added"), "guest\n");
}

TEST_P(ReviewTest, ANamedSandboxContinuesFromItsFiles) {
  ASSERT_THAT(Work("echo four >>notes; mv docs manual; rm tool; echo kept >~/file"), Succeeds());
  EXPECT_THAT(Work("tail -n 1 notes; cat manual/guide ~/file; ls"),
              Prints("four\nguide\nkept\nimage\nlatest\nmanual\nnotes\n"));
  EXPECT_THAT(Execute(bed().Sandboxed(Shell("tail -n 1 notes"), {"--name", "other"})),
              Prints("three\n"));

  ASSERT_THAT(Execute(bed().Picket({"rm", "work"})), Succeeds());
  EXPECT_THAT(Work("tail -n 1 notes"), Prints("three\n"));
}

TEST_P(ReviewTest, WorkGoesOnAfterAnApply) {
  ASSERT_THAT(Work("echo first >notes"), Succeeds());
  ASSERT_THAT(Apply(), Succeeds());
  ASSERT_THAT(Work("echo second >>notes"), Succeeds());
  ASSERT_THAT(Apply(), Succeeds());
  EXPECT_EQ(bed().workspace().Read("notes"), "first\nsecond\n");
}

// git reads a file again if its device, inode, owner or times are not those in the index.
TEST_P(ReviewTest, GitStatusOpensNoTrackedFileOfAnUnchangedTree) {
  // git also rereads files that are as new as the index.
  ASSERT_THAT(Execute(bed().Native(Shell(R"(
    touch -d '2020-01-02 UTC' tracked-a tracked-b docs/tracked-c
    git init -q
    git add .
    git -c user.name=Test -c user.email=test@example.com commit -q -m Start)"))),
              Succeeds());
  const auto opened_by_git = [&](const std::string& script) {
    const Words options = {"--trace", bed().outside().Path("trace")};
    EXPECT_THAT(Execute(bed().Sandboxed(Shell(script + "; git status --short"), options)),
                Prints(""));
    const Words search = {"sed", "-nE", R"(s/.*open.*(tracked-.).*O_RDONLY.*/\1/p)", options[1]};
    return Execute(bed().Native(search)).output;
  };
  EXPECT_EQ(opened_by_git("touch docs/brief; rm docs/brief"), "");
  EXPECT_THAT(opened_by_git("touch tracked-b"),
              AllOf(HasSubstr("tracked-b"), Not(HasSubstr("tracked-a"))));
}

}  // namespace
}  // namespace picket::test
