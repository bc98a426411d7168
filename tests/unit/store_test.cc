#include "sandbox/store.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/strings.h"
#include "fs/layer.h"
#include "sandbox/lifecycle.h"
#include "sandbox/remove_tree.h"
#include "sandbox/state_directory.h"
#include "tests/support/must.h"
#include "tests/support/scratch.h"

namespace picket::sandbox {
namespace {

using test::Must;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

template <typename T>
std::string Refusal(const absl::StatusOr<T>& result) {
  return Cat(result.status().message());
}

// As a guest's `ln -s target link` would.
void ChangeWorkspace(const StoredSandbox& sandbox) {
  const auto layer =
      fs::Layer::Open(sandbox.OpenLayer(LayerKind::kWorkspace).value(), fs::Layer::Access::kWrite);
  ASSERT_TRUE(layer.ok()) << layer.status();
  fs::LayerEdit edit;
  const fs::InodeId link = (*layer)->NewInodeId();
  edit.puts.push_back({{.id = fs::kRootInode, .mode = S_IFDIR | 0755, .origin = fs::Origin{}}});
  edit.puts.push_back({{.id = link, .mode = S_IFLNK | 0777, .target = "target"}});
  edit.entries.push_back({.directory = fs::kRootInode, .name = "link", .inode = link});
  ASSERT_TRUE((*layer)->Commit(edit).ok());
}

class StoreTest : public testing::Test {
 protected:
  absl::StatusOr<StoredSandbox> ForRun(const Config& config) const {
    return OpenForRun(store_, config, {.workspace = {.host = workspace_.path()}});
  }

  test::Scratch state_;
  test::Scratch workspace_;
  Store store_ = Store::Open(state_.path()).value();
  Metadata metadata_{.workspace = workspace_.path(), .command = {"make", "\xff"}, .created = 12};
};

TEST(SandboxNameTest, CannotLeaveTheStoreOrPassForAnOption) {
  for (const char* good : {"a", "7", "Fix_1.2-b"}) EXPECT_TRUE(ValidateName(good).ok()) << good;
  for (const char* bad : {"", ".", "..", "a/b", "-a", ".a", "a b", "é", "a\n"}) {
    EXPECT_FALSE(ValidateName(bad).ok()) << bad;
  }
  EXPECT_TRUE(ValidateName(std::string(64, 'a')).ok());
  EXPECT_FALSE(ValidateName(std::string(65, 'a')).ok());
}

TEST_F(StoreTest, TheFirstMetadataStays) {
  EXPECT_TRUE(absl::IsNotFound(store_.Find("a", Lock::kShared).status()));
  ASSERT_TRUE(store_.FindOrCreate("a", metadata_).ok());
  const Metadata stored = store_.FindOrCreate("a", {.workspace = "/other"}).value().metadata();
  EXPECT_EQ(stored.workspace, workspace_.path());
  EXPECT_EQ(stored.command, metadata_.command);
  EXPECT_EQ(stored.created, 12);
  EXPECT_EQ(state_.Mode("sandboxes/a"), 0700U);
}

TEST_F(StoreTest, ARunningSandboxCannotBeUsedOrRemoved) {
  {
    const StoredSandbox running = store_.FindOrCreate("a", metadata_).value();
    EXPECT_TRUE(store_.IsBusy("a"));
    EXPECT_TRUE(absl::IsUnavailable(store_.Find("a", Lock::kShared).status()));
    EXPECT_TRUE(absl::IsUnavailable(store_.FindOrCreate("a", metadata_).status()));
    EXPECT_TRUE(absl::IsUnavailable(store_.Remove("a")));
    EXPECT_TRUE(store_.ReadMetadata("a").ok());
  }
  EXPECT_FALSE(store_.IsBusy("a"));
  EXPECT_TRUE(store_.Remove("a").ok());
  EXPECT_THAT(store_.Names().value(), IsEmpty());
}

TEST_F(StoreTest, ReadersShareASandboxButKeepWritersOut) {
  ASSERT_TRUE(store_.FindOrCreate("a", metadata_).ok());
  const StoredSandbox reader = store_.Find("a", Lock::kShared).value();
  EXPECT_TRUE(store_.Find("a", Lock::kShared).ok());
  EXPECT_TRUE(absl::IsUnavailable(store_.Find("a", Lock::kExclusive).status()));
}

TEST_F(StoreTest, ASandboxThatIsBeingMadeIsNotYetThere) {
  state_.Write("sandboxes/a/lock", "");
  EXPECT_TRUE(absl::IsNotFound(store_.Find("a", Lock::kShared).status()));
  EXPECT_TRUE(store_.FindOrCreate("a", metadata_).ok());
}

TEST_F(StoreTest, DamageIsReportedAndNeverOverwritten) {
  state_.Write("sandboxes/a/workspace/journal", "precious");
  EXPECT_THAT(Refusal(store_.FindOrCreate("a", metadata_)), HasSubstr("damaged"));
  state_.Write("sandboxes/a/metadata", "");
  EXPECT_THAT(Refusal(store_.Find("a", Lock::kShared)), HasSubstr("picket rm a"));
  state_.Write("sandboxes/a/metadata", "\x08\x04");
  EXPECT_THAT(Refusal(store_.Find("a", Lock::kShared)), HasSubstr("needs a newer Picket"));
  EXPECT_EQ(state_.Read("sandboxes/a/workspace/journal"), "precious");
  EXPECT_TRUE(store_.Remove("a").ok());
}

TEST_F(StoreTest, OnlyANameOrChangesKeepASandbox) {
  EXPECT_EQ(Settle(store_, ForRun({}).value()).value(), 0U);
  EXPECT_THAT(store_.Names().value(), IsEmpty());
  EXPECT_EQ(Settle(store_, ForRun({.name = "0"}).value()).value(), 0U);

  StoredSandbox changed = ForRun({}).value();
  const std::string name = changed.name();
  EXPECT_THAT(name, testing::MatchesRegex("[a-z]{6}"));
  ChangeWorkspace(changed);
  EXPECT_EQ(Settle(store_, std::move(changed)).value(), 1U);
  EXPECT_THAT(store_.Names().value(), ElementsAre("0", name));
  EXPECT_FALSE(store_.IsProvisional(name));
}

TEST_F(StoreTest, ASandboxWhoseChangesCannotBeReadIsKept) {
  StoredSandbox sandbox = store_.CreateUnnamed({.workspace = workspace_.Path("gone")}).value();
  const std::string name = sandbox.name();
  ChangeWorkspace(sandbox);
  EXPECT_THAT(Refusal(Settle(store_, std::move(sandbox))), HasSubstr(name + " is kept"));
  EXPECT_THAT(store_.Names().value(), ElementsAre(name));
}

TEST_F(StoreTest, AbandonedSandboxesAreSettledOnce) {
  const StoredSandbox running = ForRun({}).value();
  ASSERT_TRUE(ForRun({}).ok());
  state_.Write("sandboxes/unfinished/provisional", "");
  std::string changed;
  {
    const StoredSandbox sandbox = ForRun({}).value();
    ChangeWorkspace(sandbox);
    changed = sandbox.name();
  }
  EXPECT_THAT(SettleAbandoned(store_), ElementsAre(changed));
  EXPECT_THAT(store_.Names().value(), testing::UnorderedElementsAre(running.name(), changed));
  EXPECT_THAT(SettleAbandoned(store_), IsEmpty());
}

TEST_F(StoreTest, ANameContinuesOnlyOverTheSameTrees) {
  ASSERT_TRUE(ForRun({.name = "a"}).ok());
  EXPECT_TRUE(ForRun({.name = "a"}).ok());
  EXPECT_THAT(Refusal(OpenForRun(store_, {.name = "a"}, {.workspace = {.host = "/other"}})),
              HasSubstr("made with the workspace " + workspace_.path()));
  EXPECT_THAT(Refusal(OpenForRun(store_, {.name = "a"},
                                 {.workspace = {.host = workspace_.path()}, .rootfs = "/other"})),
              HasSubstr("root file system"));
}

TEST_F(StoreTest, WorkspaceWriteWaitsForUnappliedChanges) {
  const Config direct{.name = "a", .mode = Mode::kWorkspaceWrite};
  ChangeWorkspace(ForRun({.name = "a"}).value());
  EXPECT_THAT(Refusal(ForRun(direct)), HasSubstr("picket apply a"));
  workspace_.Symlink("link", "target");
  EXPECT_TRUE(ForRun(direct).ok());
  EXPECT_FALSE(state_.Exists("sandboxes/a/workspace/journal"));
}

TEST(RemoveTreeTest, FollowsNoSymlinkAndMindsNoMode) {
  const test::Scratch scratch;
  scratch.Write("outside/canary", "alive");
  scratch.Symlink("tree/a/b/link", scratch.Path("outside"));
  scratch.Symlink("link", scratch.Path("outside"));
  scratch.Write("tree/removed-0", "");
  scratch.Write("tree/removed-1/c/file", "");
  for (const char* name : {"tree/a/b", "tree/a", "tree"}) chmod(scratch.Path(name).c_str(), 0);
  const OwnedFd parent = Must(OpenAt(AT_FDCWD, scratch.path(), O_PATH), "scratch");
  for (const char* name : {"tree", "link", "missing"}) {
    EXPECT_TRUE(RemoveTree(parent.get(), name).ok()) << name;
    EXPECT_FALSE(scratch.Exists(name));
  }
  EXPECT_EQ(scratch.Read("outside/canary"), "alive");
}

TEST(RemoveTreeTest, GoesDeeperThanAnyPath) {
  const test::Scratch scratch;
  const OwnedFd parent = Must(OpenAt(AT_FDCWD, scratch.path(), O_PATH), "scratch");
  OwnedFd bottom = Must(Duplicate(parent.get()), "dup");
  for (int depth = 0; depth < 3000; ++depth) {
    ASSERT_EQ(mkdirat(bottom.get(), "deep", 0700), 0);
    bottom = Must(OpenAt(bottom.get(), "deep", O_PATH), "deep");
  }
  bottom = OwnedFd();
  EXPECT_TRUE(RemoveTree(parent.get(), "deep").ok());
  EXPECT_FALSE(scratch.Exists("deep"));
}

class StateDirectoryTest : public testing::Test {
 protected:
  absl::StatusOr<std::string> Prepare(const Environment& environment) const {
    return PrepareStateDirectory(environment, scratch_.MakeDirectory("shared"));
  }

  test::Scratch scratch_;
  std::string fallback_ = Cat("shared/picket-", geteuid());
};

TEST_F(StateDirectoryTest, EachVariableOutranksTheNext) {
  Environment environment = {{"HOME", scratch_.MakeDirectory("home")}};
  EXPECT_EQ(Prepare(environment).value(), scratch_.Path("home/.local/state/picket"));
  EXPECT_EQ(scratch_.Mode("home/.local/state/picket"), 0700U);
  environment["XDG_STATE_HOME"] = scratch_.Path("xdg");
  EXPECT_EQ(Prepare(environment).value(), scratch_.Path("xdg/picket"));
  environment["PICKET_STATE_DIR"] = scratch_.Path("own/state");
  EXPECT_EQ(Prepare(environment).value(), scratch_.Path("own/state"));
}

TEST_F(StateDirectoryTest, WithoutAHomeItIsAPrivateFolderInTheSharedOne) {
  EXPECT_EQ(Prepare({}).value(), scratch_.Path(fallback_));
  EXPECT_EQ(Prepare({{"HOME", scratch_.Path("missing")}}).value(), scratch_.Path(fallback_));
  EXPECT_EQ(scratch_.Mode(fallback_), 0700U);
  EXPECT_FALSE(scratch_.Exists("missing"));
}

TEST_F(StateDirectoryTest, RefusesWhatOthersCouldHavePlanted) {
  scratch_.Symlink(fallback_, scratch_.MakeDirectory("elsewhere"));
  EXPECT_THAT(Refusal(Prepare({})), HasSubstr("is not a directory"));
  const std::string open = scratch_.MakeDirectory("open");
  EXPECT_TRUE(Store::Open(open).ok());
  chmod(scratch_.Path("open/sandboxes").c_str(), 0777);
  EXPECT_THAT(Refusal(Store::Open(open)), HasSubstr("written by other users"));
}

TEST_F(StateDirectoryTest, AnotherUsersFoldersAreNotUsed) {
  if (geteuid() != 0) GTEST_SKIP() << "Giving a folder to another user takes root.";
  const test::Scratch theirs(65534);
  EXPECT_EQ(Prepare({{"HOME", theirs.path()}}).value(), scratch_.Path(fallback_));
  ASSERT_EQ(chown(scratch_.Path(fallback_).c_str(), 65534, 65534), 0);
  EXPECT_THAT(Refusal(Prepare({})), HasSubstr("belongs to another user"));
}

}  // namespace
}  // namespace picket::sandbox
