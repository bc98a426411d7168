#include "fs/changes/apply.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <random>
#include <set>

#include "base/strings.h"
#include "base/within.h"
#include "tests/support/variant.h"
#include "tests/unit/layer_bed.h"

namespace picket::fs::changes {
namespace {

using test::LayerBed;
using test::ListTree;
using test::Scratch;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr mode_t kDirectory = S_IFDIR | 0755;

// Sheds root's privileges for as long as it lives.
class OrdinaryUser {
 public:
  OrdinaryUser() {
    if (was_root_) test::Must(Succeeded(seteuid(test::kNobody)), "seteuid");
  }
  OrdinaryUser(const OrdinaryUser&) = delete;
  OrdinaryUser& operator=(const OrdinaryUser&) = delete;
  ~OrdinaryUser() {
    if (was_root_ && seteuid(0) != 0) abort();
  }

 private:
  bool was_root_ = geteuid() == 0;
};

void Project(const Scratch& folder) {
  for (const char* name : {"a", "b", "dir/c", "dir/sub/d", "other/c", "other/e", "linked"}) {
    folder.Write(name, name);
  }
  folder.Symlink("dir/link", "c");
  std::filesystem::create_hard_link(folder.Path("linked"), folder.Path("other/twin"));
  std::filesystem::create_hard_link(folder.Path("dir/c"), folder.Path("dir/sub/twin"));
}

std::vector<std::string> Paths(const std::vector<Change>& changes) {
  std::vector<std::string> paths;
  paths.reserve(changes.size());
  for (const Change& change : changes) paths.push_back(change.path);
  return paths;
}

struct stat StatOf(const std::string& path) {
  struct stat info {};
  test::Must(Succeeded(lstat(path.c_str(), &info)), path);
  return info;
}

void ExpectFinishes(const LayerBed& bed) {
  EXPECT_THAT(Paths(bed.Apply().conflicts), IsEmpty());
  EXPECT_EQ(ListTree(bed.host().path()), ListTree(bed.mirror().path()));
  EXPECT_TRUE(bed.LayerIsEmpty());
}

TEST(ApplyTest, AppliedPathsNoLongerShadowTheHost) {
  LayerBed bed(Project);
  bed.Write("a", "guest");
  bed.Remove("b");
  bed.Write("dir/new", "guest");
  EXPECT_THAT(Paths(bed.Apply({{"a", "b"}}).applied), ElementsAre("a", "b"));
  EXPECT_THAT(bed.Open().layer->Find(kRootInode)->entries, ElementsAre(testing::Key("dir")));
  bed.host().Write("a", "host");
  bed.host().Write("b", "host");
  EXPECT_THAT(bed.Changes(), ElementsAre("A dir/new"));
  bed.Write("a", "guest again");
  EXPECT_THAT(bed.Changes(), ElementsAre("M a", "A dir/new"));
}

TEST(ApplyTest, RefusesAConflictWithoutChangingAnythingUnlessForced) {
  LayerBed bed(Project);
  bed.Write("a", "guest");
  bed.Write("b", "guest");
  bed.Rename("dir", "moved");
  bed.host().Write("b", "host");
  const test::Listing host = ListTree(bed.host().path());
  const test::Listing layer = ListTree(bed.layer_path());
  EXPECT_THAT(Paths(bed.Apply().conflicts), ElementsAre("b"));
  EXPECT_EQ(ListTree(bed.host().path()), host);
  EXPECT_EQ(ListTree(bed.layer_path()), layer);

  EXPECT_THAT(Paths(bed.Apply({{"a"}}).applied), ElementsAre("a"));
  EXPECT_THAT(Paths(bed.Apply().conflicts), ElementsAre("b"));
  EXPECT_THAT(bed.Apply({.force = true}).conflicts, IsEmpty());
  ExpectFinishes(bed);
}

TEST(ApplyTest, WritesThroughNoSymlinkOrHardLink) {
  const Scratch outside;
  outside.Write("c", "canary");
  LayerBed bed(Project);
  std::filesystem::create_hard_link(bed.host().Path("b"), outside.Path("b"));
  const test::Listing canaries = ListTree(outside.path());
  bed.Write("a", "guest");
  bed.Chmod("b", 0777);
  bed.Write("other/c", "guest");
  std::filesystem::remove(bed.host().Path("a"));
  bed.host().Symlink("a", outside.Path("c"));
  std::filesystem::remove_all(bed.host().Path("other"));
  bed.host().Symlink("other", outside.path());

  EXPECT_THAT(Paths(bed.Apply().conflicts), ElementsAre("a", "other", "other/c"));
  bed.Apply({.force = true});
  EXPECT_EQ(ListTree(outside.path()), canaries);
  EXPECT_EQ(bed.host().Read("a"), "guest");
  EXPECT_EQ(bed.host().Read("other/c"), "guest");
  EXPECT_EQ(bed.host().Mode("b"), 0777);
}

TEST(ApplyTest, CarriesNoSetIdBitOrSocketAndNothingUnreadable) {
  LayerBed bed(Project);
  bed.Chmod("a", 06755);
  bed.Chmod("b", 0);
  bed.Make("shared", S_IFDIR | 03777);
  bed.Make("socket", S_IFSOCK | 0755);
  bed.Make("fifo", S_IFIFO | 0640);
  bed.Apply();
  EXPECT_EQ(bed.host().Mode("a"), 0755);
  EXPECT_EQ(bed.host().Mode("b"), 0400);
  EXPECT_EQ(bed.host().Mode("shared"), 01777);
  EXPECT_FALSE(bed.host().Exists("socket"));
  EXPECT_EQ(StatOf(bed.host().Path("fifo")).st_mode, S_IFIFO | 0640);
  EXPECT_TRUE(bed.LayerIsEmpty());
}

TEST(ApplyTest, KeepsHardLinksJoined) {
  LayerBed bed(Project);
  bed.Write("linked", "guest");
  bed.Link("linked", "third");
  ExpectFinishes(bed);
  EXPECT_EQ(StatOf(bed.host().Path("other/twin")).st_nlink, 3);
}

TEST(ApplyTest, RootKeepsOwnersAndGivesNewFilesTheirParents) {
  if (geteuid() != 0) GTEST_SKIP() << "Only root can give files away.";
  LayerBed bed(Project);
  ASSERT_EQ(chown(bed.host().Path("other").c_str(), 1000, 1001), 0);
  ASSERT_EQ(chown(bed.host().Path("other/c").c_str(), 2000, 2001), 0);
  bed.Write("other/c", "guest");
  bed.Make("other/new", kDirectory);
  bed.Write("other/new/file", "guest");
  bed.Symlink("other/new/link", "../c");
  ExpectFinishes(bed);
  const auto owner = [&](const char* path) {
    const struct stat info = StatOf(bed.host().Path(path));
    return Cat(info.st_uid, ":", info.st_gid);
  };
  EXPECT_EQ(owner("other/c"), "2000:2001");
  for (const char* path : {"other/new", "other/new/file", "other/new/link"}) {
    EXPECT_EQ(owner(path), "1000:1001") << path;
  }
}

TEST(ApplyTest, HoldsBackProtectedPathsUntilTheyAreNamed) {
  LayerBed bed([](const Scratch& folder) {
    for (const char* name : {".git/config", ".git/hooks/old", "lib/.git/config", "sub/file"}) {
      folder.Write(name, "host");
    }
  });
  for (const char* name :
       {".git/config", ".git/HEAD", ".git/hooks/new", "lib/.git/config", "sub/.git"}) {
    bed.Write(name, "guest");
  }
  bed.Make(".vscode", kDirectory);
  bed.Write(".vscode/settings.json", "guest");
  bed.Write(".vscode/tasks.json", "guest");

  EXPECT_THAT(Paths(bed.Apply({{"", ".git", "lib", "sub"}, true}).applied),
              ElementsAre(".git/HEAD"));
  EXPECT_THAT(Paths(bed.Apply().held),
              ElementsAre(".git/config", ".git/hooks/new", ".vscode", ".vscode/settings.json",
                          ".vscode/tasks.json", "lib/.git/config", "sub/.git"));
  EXPECT_EQ(bed.host().Read(".git/config"), "host");
  EXPECT_THAT(Paths(bed.Apply({{".git/hooks", ".vscode/tasks.json"}}).applied),
              ElementsAre(".git/hooks/new", ".vscode", ".vscode/tasks.json"));
  bed.Apply({{".git/config", ".vscode", "lib/.git/config", "sub/.git"}});
  ExpectFinishes(bed);
}

TEST(ApplyTest, RenamesAndSymlinksDoNotDodgeProtection) {
  LayerBed bed([](const Scratch& folder) {
    for (const char* name : {".git/config", "staged/hooks/pre-commit", "staged/HEAD"}) {
      folder.Write(name, name);
    }
  });
  bed.Rename(".git", "real");
  bed.Symlink(".git", "real");
  bed.Make("nested", kDirectory);
  bed.Rename("staged", "nested/.git");
  EXPECT_THAT(Paths(bed.Apply().held), ElementsAre(".git", ".git/config", "nested/.git/hooks",
                                                   "nested/.git/hooks/pre-commit"));
  EXPECT_TRUE(S_ISDIR(StatOf(bed.host().Path(".git")).st_mode));
  EXPECT_TRUE(bed.host().Exists("nested/.git/HEAD"));
  bed.Apply({{".git", ".git/config", "nested/.git/hooks"}});
  ExpectFinishes(bed);
}

TEST(ApplyTest, AFileRenamedBackAfterItsRemovalWasAppliedIsNotLost) {
  LayerBed bed(Project);
  bed.Rename("a", "z");
  bed.Apply({{"a"}});
  bed.Rename("z", "a");
  ExpectFinishes(bed);
}

TEST(ApplyTest, ADamagedLayerChangesNothing) {
  LayerBed bed(Project);
  const test::Listing original = ListTree(bed.host().path());
  bed.Remove("a");
  bed.Write("new", "guest");
  Workspace workspace = bed.Open(Layer::Access::kWrite);
  const InodeId id = workspace.layer->Find(kRootInode)->entries.at("new");
  std::filesystem::remove(Cat(bed.layer_path(), "/data/", id));
  EXPECT_THAT(Apply(workspace, {}).status().ToString(), HasSubstr("no data file for new"));
  EXPECT_EQ(ListTree(bed.host().path()), original);
}

TEST(ApplyTest, CanBeRunAgainAfterRunningOutOfSpace) {
  LayerBed bed(Project);
  bed.Write("a", "guest");
  bed.Write("b", std::string(100'000, 'x'));
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit tight{50'000, usual.rlim_max};
  Workspace workspace = bed.Open(Layer::Access::kWrite);
  const auto handler = signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &tight), 0);
  const absl::Status status = Apply(workspace, {}).status();
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &usual), 0);
  signal(SIGXFSZ, handler);

  EXPECT_THAT(status.ToString(), HasSubstr("cannot write b"));
  EXPECT_EQ(bed.host().Read("b"), "b");
  EXPECT_EQ(ListTree(bed.host().path()).size(), ListTree(bed.mirror().path()).size());
  ExpectFinishes(bed);
}

bool IsAboutToWrite(pid_t child) {
  static const std::set<uint64_t> kWrites = {
      SYS_pwrite64, SYS_renameat, SYS_unlinkat,  SYS_mkdirat,   SYS_mknodat,  SYS_symlinkat,
      SYS_linkat,   SYS_fchmod,   SYS_ftruncate, SYS_utimensat, SYS_sendfile, SYS_copy_file_range};
  __ptrace_syscall_info call{};
  ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof call, &call);
  return call.op == PTRACE_SYSCALL_INFO_ENTRY && kWrites.contains(call.entry.nr);
}

// Applies in a child, which is killed after this many writing calls. False if it finished first.
bool ApplyUntilKilled(const LayerBed& bed, int writes) {
  Workspace workspace = bed.Open(Layer::Access::kWrite);
  const pid_t child = test::Must(Checked(fork()), "fork");
  if (child == 0) {
    if (ptrace(PTRACE_TRACEME, 0, 0, 0) != 0 || raise(SIGSTOP) != 0) _exit(2);
    _exit(Apply(workspace, {}).ok() ? 0 : 1);
  }
  int status = 0;
  waitpid(child, &status, 0);
  ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL);
  while (WIFSTOPPED(status)) {
    if (IsAboutToWrite(child) && writes-- == 0) {
      kill(child, SIGKILL);
    } else {
      ptrace(PTRACE_SYSCALL, child, 0, 0);
    }
    waitpid(child, &status, 0);
  }
  EXPECT_TRUE(WIFSIGNALED(status) || WEXITSTATUS(status) == 0) << status;
  return WIFSIGNALED(status);
}

void ProjectWithReadOnlyDirectories(const Scratch& folder) {
  Project(folder);
  for (const std::string name : {"closed", "doomed"}) {
    folder.Write(name + "/file", "old");
    test::Must(Succeeded(chmod(folder.Path(name).c_str(), 0555)), name);
  }
}

void DoOneOfEverything(LayerBed& bed) {
  bed.Write("linked", "guest");
  bed.Rename("dir", "spare");  // Swaps two directories, which then read from each other's path.
  bed.Rename("other", "dir");
  bed.Rename("spare", "other");
  bed.Remove("a");
  bed.Make("a", kDirectory);
  bed.Rename("b", "a/b");
  bed.Chmod("a", 0555);
  bed.Write("closed/file", "guest");
  bed.Chmod("doomed", 0755);
  bed.Remove("doomed");
  bed.Symlink("doomed", "a");
  bed.Make("fifo", S_IFIFO | 0644);
}

TEST(ApplyTest, AnOrdinaryUserCanRunItAgainAfterAKillAtAnyPoint) {
  const OrdinaryUser user;
  int writes = 0;
  for (bool killed = true; killed && !HasFailure(); ++writes) {
    SCOPED_TRACE(writes);
    LayerBed bed(ProjectWithReadOnlyDirectories);
    DoOneOfEverything(bed);
    killed = ApplyUntilKilled(bed, writes);
    if (writes % 2 == 1) ApplyUntilKilled(bed, writes / 3);
    ExpectFinishes(bed);
  }
  EXPECT_GT(writes, 100);
}

void DoSomethingRandom(LayerBed& bed, std::mt19937& random) {
  std::vector<std::string> paths;
  std::vector<std::string> directories = {""};
  for (const auto& [path, description] : ListTree(bed.mirror().path())) {
    paths.push_back(path);
    if (description.starts_with("04")) directories.push_back(path);
  }
  const auto pick = [&](const std::vector<std::string>& from) {
    return from[random() % from.size()];
  };
  const std::string to = JoinPath(pick(directories), pick({"a", "c", "dir", "other", "sub"}));
  const std::string from = paths.empty() ? "" : pick(paths);
  const mode_t type = StatOf(bed.mirror().Path(from)).st_mode & S_IFMT;
  const bool vacant = !bed.mirror().Exists(to);
  const bool replaceable =
      vacant || (type != S_IFDIR && !S_ISDIR(StatOf(bed.mirror().Path(to)).st_mode));
  const size_t kind = random() % 12;
  if (kind == 0 && vacant) bed.Make(to, kDirectory);
  if (kind == 1 && vacant) bed.Write(to, Cat(random()));
  if (kind == 2 && vacant) bed.Symlink(to, "nowhere");
  if (kind == 3 && type == S_IFREG) bed.Write(from, Cat(random()));
  if (kind == 4 && type != S_IFLNK && !from.empty())
    bed.Chmod(from, random() % 2 == 0 ? 0700 : 0755);
  if (kind == 5 && !from.empty()) bed.Remove(from);
  if (kind == 6 && type == S_IFREG) bed.Lock(from);
  if (kind > 6 && replaceable && !IsWithin(to, from)) bed.Rename(from, to);
}

// With no hard links: applying one name of a file parts it from the others, unlike in the mirror.
void ProjectWithoutLinks(const Scratch& folder) {
  Project(folder);
  for (const char* name : {"other/twin", "dir/sub/twin"})
    std::filesystem::remove(folder.Path(name));
}

TEST(ApplyTest, RandomWorkArrivesAsOnLinux) {
  for (int seed = 0; seed < 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const bool piecemeal = seed % 2 == 1;
    LayerBed bed(piecemeal ? ProjectWithoutLinks : Project);
    for (int step = 1; step <= 40; ++step) {
      DoSomethingRandom(bed, random);
      const std::vector<std::string> changes = bed.Changes();
      ASSERT_THAT(changes, testing::Each(testing::Not(HasSubstr("!"))));
      if (changes.empty() || !(piecemeal ? step % 8 == 0 : step == 40)) continue;
      const std::string& chosen = changes[random() % changes.size()];
      bed.Apply({{chosen.substr(2)}});
      EXPECT_THAT(bed.Changes(), testing::Not(testing::Contains(chosen)));
    }
    ExpectFinishes(bed);
  }
}

}  // namespace
}  // namespace picket::fs::changes
