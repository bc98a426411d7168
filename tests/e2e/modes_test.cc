// What each `--mode` lets reach the host's workspace. review_test.cc has more on the default.

#include "tests/support/testbed.h"
#include "tests/support/tree.h"

namespace picket::test {
namespace {

class ModeTest : public VariantTest {
 protected:
  void SetUp() override {
    VariantTest::SetUp();
    if (IsSkipped()) return;
    for (const char* name : {"file", "folder/inner", ".git/config", ".git/hooks/pre-push",
                             ".git/description", ".vscode/tasks.json"}) {
      bed().workspace().Write(name, "old\n");
    }
  }

  Tree Host() const { return ReadTree(bed().workspace().path()); }
  Outcome In(const std::string& mode, const std::string& script) const {
    return Execute(bed().Sandboxed(Shell(script), {"--mode", mode}));
  }

  // Each script must fail in `mode` and change nothing, though it works in review.
  void ExpectRefused(const std::string& mode, const Words& scripts) const {
    const Tree before = Host();
    for (const std::string& script : scripts) {
      EXPECT_THAT(In("review", script), Succeeds()) << script;
      const Outcome refused = In(mode, "echo started; " + script);
      EXPECT_EQ(refused.output, "started\n") << script << "\n" << refused;
      EXPECT_NE(refused.exit_code, 0) << script;
      ASSERT_EQ(Host(), before) << script;
    }
  }
};
PICKET_INSTANTIATE(ModeTest, EachStarter());

TEST_P(ModeTest, ReadOnlyReadsAndKeepsAWritableTmp) {
  EXPECT_THAT(In("read-only", "cp file /tmp/copy; echo new >>/tmp/copy; cat /tmp/copy"),
              Prints("old\nnew\n"));
  EXPECT_THAT(In("read-only", "touch new"), FailsWith("Read-only file system"));
}

TEST_P(ModeTest, ReadOnlyRefusesEveryChange) {
  ExpectRefused("read-only",
                {"echo new >>file", "echo new >new", "truncate -s 0 file", "rm file", "mkdir new",
                 "mv folder new", "ln file new", "ln -s file new", "mkfifo new", "chmod 600 file",
                 "touch file", "exec 3<file; echo new >/proc/self/fd/3"});
}

TEST_P(ModeTest, WorkspaceWriteChangesTheHost) {
  ASSERT_THAT(In("workspace-write", R"(
    echo new >>file
    chmod 600 file
    mv folder moved
    rm moved/inner
    ln -s file link
    echo new >.git/description)"),
              Succeeds());
  const Scratch& workspace = bed().workspace();
  EXPECT_EQ(workspace.Read("link"), "old\nnew\n");
  EXPECT_EQ(workspace.Mode("file"), 0600);
  EXPECT_TRUE(workspace.Exists("moved"));
  EXPECT_FALSE(workspace.Exists("moved/inner"));
  EXPECT_FALSE(workspace.Exists("folder"));
  EXPECT_EQ(workspace.Read(".git/description"), "new\n");
}

TEST_P(ModeTest, WorkspaceWriteLeavesFilesThatTheStarterOwns) {
  ASSERT_THAT(In("workspace-write", "mkdir new; echo new >new/file; ln -s file new/link"),
              Succeeds());
  EXPECT_THAT(Execute(bed().Native(Shell("find new -user $(id -u) -group $(id -g) | sort"))),
              Prints("new\nnew/file\nnew/link\n"));
}

TEST_P(ModeTest, ProtectedPathsCanBeRead) {
  EXPECT_THAT(In("workspace-write", "cat .git/config .git/hooks/* .vscode/*"),
              Prints("old\nold\nold\n"));
}

TEST_P(ModeTest, ProtectedPathsCannotBeChanged) {
  ExpectRefused("workspace-write",
                {"echo new >>.git/config", "rm .git/config", "mv file .git/config",
                 "chmod +x .git/hooks/pre-push", "truncate -s 0 .vscode/tasks.json"});
}

TEST_P(ModeTest, ProtectedPathsCannotBeMade) {
  ExpectRefused("workspace-write",
                {"echo new >.git/hooks/pre-commit", "echo new >picket.yaml", "ln -s file .envrc",
                 "ln file .mcp.json", "mkdir .idea", "mv folder .idea", "echo .. >.git/commondir"});
}

TEST_P(ModeTest, ProtectedPathsCannotBeReachedByAnotherName) {
  bed().workspace().Symlink("link", ".git/config");
  bed().workspace().Symlink("dangling", ".git/hooks/pre-commit");
  ExpectRefused("workspace-write",
                {"echo new >link", "echo new >dangling", "echo new >folder/../.git/./config",
                 "cd .git/hooks; echo new >pre-push", "ln .git/config alias", "mv .git elsewhere",
                 "mv .git/hooks elsewhere", "exec 3<.git/config; echo new >/proc/self/fd/3"});
}

}  // namespace
}  // namespace picket::test
