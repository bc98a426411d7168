#include "policy/protected_paths.h"

#include <gtest/gtest.h>

namespace picket::policy {
namespace {

TEST(ProtectedPathsTest, ProtectsWhatTheHostWouldRun) {
  for (const char* path :
       {".git/hooks", ".git/hooks/pre-commit", ".git/config", ".GIT/Config",
        ".git/modules/a/b/hooks/post-checkout", ".vscode/tasks.json", ".envrc",
        ".git/worktrees/topic/config.worktree", "picket.yaml", "a/b/.git/config",
        ".git/worktrees/topic/commondir", ".git/hook\u017f/x", ".bashrc",
        ".git/modules/src/logs/config", ".git/modules/a/refs/b/hooks/post-merge"}) {
    EXPECT_EQ(ProtectionOf(path), Protection::kProtected) << path;
  }
}

TEST(ProtectedPathsTest, ASubmoduleMayBeNamedLikeABranchOfAnother) {
  EXPECT_EQ(ProtectionOf(".git/modules/a/refs/heads/x/hooks/post-checkout"),
            Protection::kProtected);
}

TEST(ProtectedPathsTest, MarksTheFoldersOnTheWay) {
  for (const char* path : {".git", ".git/modules", ".git/modules/a", ".git/worktrees/topic"}) {
    EXPECT_EQ(ProtectionOf(path), Protection::kAncestor) << path;
  }
}

TEST(ProtectedPathsTest, LeavesOrdinaryWorkAlone) {
  for (const char* path : {"", "src/config", "hooks", ".gitignore", ".git/index",
                           ".git/refs/heads/config", ".git/modules/a/refs/heads/main"}) {
    EXPECT_EQ(ProtectionOf(path), Protection::kNone) << path;
  }
}

}  // namespace
}  // namespace picket::policy
