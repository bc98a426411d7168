// `picket diff` and `picket apply` on layers that are made here, with no sandbox run.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "sandbox/store.h"
#include "tests/support/stage.h"
#include "tests/support/testbed.h"
#include "tests/unit/layer_bed.h"

namespace picket::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class ReviewCommandsTest : public testing::Test {
 protected:
  void SetUp() override {
    const sandbox::StoredSandbox made = Must(store_.FindOrCreate("box", {bed_.host().path()}));
    bed_.UseLayerAt(made.LayerPath(sandbox::LayerKind::kWorkspace));
  }

  Command Picket(Words arguments) const {
    arguments.insert(arguments.begin(), PicketPath());
    return {.argv = arguments, .environment = {{"PICKET_STATE_DIR", store_.path()}}};
  }

  Scratch state_;
  sandbox::Store store_ = Must(sandbox::Store::Open(state_.MakeDirectory("picket")));
  LayerBed bed_{[](const Scratch& folder) {
    folder.Write("a", "old\n");
    folder.Write("b", "old\n");
    folder.Write(".git/config", "old\n");
  }};
};

TEST_F(ReviewCommandsTest, DiffPrintsThePatchAndNotesTheRest) {
  bed_.Write("a", "new\n");
  bed_.Write("b", "new\n");
  bed_.Write(".git/HEAD", "new\n");
  bed_.Make("empty", S_IFDIR | 0755);
  bed_.host().Write("b", "the host's\n");
  const Outcome all = Execute(Picket({"diff", "box"}));
  EXPECT_THAT(all, Prints(bed_.Patch()));
  EXPECT_THAT(all.errors, AllOf(HasSubstr(": .git/HEAD"), HasSubstr("empty directories"),
                                HasSubstr("b was changed on the host")));
  const Outcome one = Execute(Picket({"diff", "box", "./a", "typo"}));
  EXPECT_THAT(one, Prints(AllOf(HasSubstr("a/a"), Not(HasSubstr("a/b")))));
  EXPECT_THAT(one.errors, HasSubstr("no change at typo"));
  EXPECT_THAT(Execute(Picket({"diff", "box", "../a"})), FailsWith("not in the workspace"));
}

TEST_F(ReviewCommandsTest, DiffListsPaths) {
  EXPECT_THAT(Execute(Picket({"diff", "box", "--json"})), Prints("[]\n"));
  bed_.Remove("a");
  bed_.Chmod(".git/config", 0600);
  bed_.Make("new", S_IFDIR | 0755);
  bed_.Symlink("new/\xff\x1b", "a");
  bed_.host().Write("a", "the host's\n");
  EXPECT_THAT(Execute(Picket({"diff", "box", "--stat"})),
              Prints("modified  .git/config\ndeleted   a\nadded     new/\\xff\\x1b\n"));
  EXPECT_THAT(
      Execute(Picket({"diff", "box", "--json"})),
      Prints("[\n"
             R"(  {"path":".git/config","status":"modified","old":{"type":"file","mode":"0644"},)"
             R"("new":{"type":"file","mode":"0600"},"conflict":null,"protected":true},)"
             "\n"
             R"(  {"path":"a","status":"deleted","old":{"type":"file","mode":"0644"},)"
             R"("new":null,"conflict":"changed","protected":false},)"
             "\n"
             R"(  {"path":"new/\ufffd\u001b","status":"added","old":null,)"
             R"("new":{"type":"symlink","mode":"0777"},"conflict":null,"protected":false,)"
             R"("path_base64":"bmV3L/8b"})"
             "\n]\n"));
}

TEST_F(ReviewCommandsTest, GuestBytesCannotDriveATerminal) {
  bed_.Write("a", "\t\x1b[2J\rhidden é\n");
  Command command = Picket({"diff", "box"});
  EXPECT_THAT(Execute(command), Prints(HasSubstr("+\t\x1b[2J\rhidden é\n")));
  command.terminal = WindowSize{};
  EXPECT_THAT(Execute(command), Prints(HasSubstr("+\t\\x1b[2J\\x0dhidden é")));
}

TEST_F(ReviewCommandsTest, ApplyReportsConflictsAndWhatItHoldsBack) {
  bed_.Write("a", "new\n");
  bed_.Write(".git/config", "new\n");
  bed_.host().Write("a", "the host's\n");
  const Outcome refused = Execute(Picket({"apply", "box"}));
  EXPECT_EQ(refused.exit_code, 1);
  EXPECT_THAT(refused.errors, HasSubstr("a was changed on the host"));

  const Outcome forced = Execute(Picket({"apply", "box", "--force"}));
  EXPECT_THAT(forced, Succeeds());
  EXPECT_THAT(forced.errors,
              AllOf(HasSubstr("held back .git/config"), HasSubstr("applied 1 change")));
  EXPECT_THAT(Execute(Picket({"apply", "box", ".git/config"})), Succeeds());
  EXPECT_EQ(ListTree(bed_.host().path()), ListTree(bed_.mirror().path()));
  EXPECT_THAT(Execute(Picket({"diff", "box", "--stat"})), Prints(""));
}

TEST_F(ReviewCommandsTest, ApplyLeavesASandboxInUseAlone) {
  bed_.Write("a", "new\n");
  {
    const sandbox::StoredSandbox running = Must(store_.Find("box", sandbox::Lock::kExclusive));
    EXPECT_THAT(Execute(Picket({"apply", "box"})), FailsWith("box"));
    EXPECT_EQ(bed_.host().Read("a"), "old\n");
  }
  EXPECT_THAT(Execute(Picket({"apply", "box"})), Succeeds());
  EXPECT_EQ(bed_.host().Read("a"), "new\n");
}

}  // namespace
}  // namespace picket::test
