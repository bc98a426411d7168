#include "fs/changes/changes.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <random>

#include "base/strings.h"
#include "fs/changes/patch.h"
#include "fs/changes/selection.h"
#include "tests/support/testbed.h"
#include "tests/unit/layer_bed.h"

namespace picket::fs::changes {
namespace {

using test::LayerBed;
using test::Must;
using test::Scratch;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

void Project(const Scratch& folder) {
  folder.Write("a", "one\ntwo\nthree\n");
  folder.Write("b", "b\n");
  folder.Write("dir/c", "c\n");
  folder.Write("dir/sub/d", "d\n");
  folder.Symlink("link", "a");
}

class ChangesTest : public testing::Test {
 protected:
  size_t Count() {
    return Must(CountChanges(test::OpenFolder(bed_.layer_path()), bed_.host().path()));
  }

  LayerBed bed_{Project};
};

TEST_F(ChangesTest, WhatEndsAsItBeganIsNoChange) {
  EXPECT_EQ(Count(), 0);
  bed_.Write("b", "b\n");
  bed_.Rename("dir", "moved");
  bed_.Rename("moved", "dir");
  bed_.Write("temporary", "x");
  bed_.Remove("temporary");
  bed_.Remove("link");
  bed_.Symlink("link", "a");
  bed_.Make("socket", S_IFSOCK | 0755);
  EXPECT_EQ(Count(), 0);
  bed_.Write("b", "B\n");
  EXPECT_EQ(Count(), 1);
}

TEST_F(ChangesTest, WhatOnlyTheHostDidIsNoChange) {
  bed_.Lock("a");
  bed_.Lock("dir/sub/d");
  bed_.Write("temporary", "x");
  bed_.Remove("temporary");
  bed_.Make("build", S_IFDIR | 0755);
  bed_.host().Write("a", "edited\n");
  bed_.host().Write("temporary", "the host's\n");
  bed_.host().Write("build/output", "the host's\n");
  std::filesystem::remove_all(bed_.host().Path("dir/sub"));
  ASSERT_EQ(chmod(bed_.host().Path("dir").c_str(), 0700), 0);
  EXPECT_THAT(bed_.Changes(), IsEmpty());
}

TEST_F(ChangesTest, ARenamedDirectoryMovesWhatTheHostHasNow) {
  bed_.Rename("dir", "new");
  bed_.Remove("new/sub");
  bed_.host().Write("dir/c", "edited\n");
  bed_.host().Write("dir/e", "added\n");
  EXPECT_THAT(bed_.Changes(), ElementsAre("D dir", "D dir/c", "D dir/e", "D dir/sub", "D dir/sub/d",
                                          "A new", "A new/c", "A new/e"));
  EXPECT_EQ(Count(), 5);
}

TEST_F(ChangesTest, MarksWhatTheHostChangedCreatedOrRemoved) {
  bed_.Write("a", "guest\n");
  bed_.Write("b", "guest\n");
  bed_.Write("new", "guest\n");
  bed_.Remove("dir");
  EXPECT_THAT(bed_.Changes(), testing::Each(testing::Not(HasSubstr("!"))));
  bed_.host().Write("a", "host\n");
  std::filesystem::remove(bed_.host().Path("b"));
  bed_.host().Write("new", "host\n");
  bed_.host().Write("dir/c", "host\n");
  bed_.host().Write("dir/e", "host\n");
  EXPECT_THAT(bed_.Changes(), ElementsAre("M a !", "A b !", "D dir", "D dir/c !", "D dir/e !",
                                          "D dir/sub", "D dir/sub/d", "M new !"));
}

TEST_F(ChangesTest, SeesAnEditThatKeptSizeAndModificationTime) {
  bed_.Write("b", "guest\n");
  const std::string path = bed_.host().Path("b");
  const auto time = std::filesystem::last_write_time(path);
  EXPECT_TRUE(test::Eventually([&] {  // Once the clock has ticked.
    Must(WriteAll(Must(OpenAt(AT_FDCWD, path, O_WRONLY), path).get(), "B"), path);
    std::filesystem::last_write_time(path, time);
    return bed_.Changes() == std::vector<std::string>{"M b !"};
  }));
}

TEST_F(ChangesTest, FindsTheOtherLinksOfAChangedFile) {
  LayerBed bed([](const Scratch& folder) {
    Project(folder);
    std::filesystem::create_hard_link(folder.Path("b"), folder.Path("dir/sub/twin"));
  });
  bed.Lock("b");
  EXPECT_THAT(bed.Changes(), IsEmpty());
  bed.Write("b", "new\n");
  bed.Remove("b");
  EXPECT_THAT(bed.Changes(), ElementsAre("D b", "M dir/sub/twin"));
}

TEST_F(ChangesTest, AnOriginNeverLeadsThroughASymlink) {
  const Scratch outside;
  outside.Write("sub/canary", "secret");
  bed_.Rename("dir/sub", "taken");
  EXPECT_THAT(bed_.Changes(), testing::Contains("A taken/d"));
  std::filesystem::remove_all(bed_.host().Path("dir"));
  bed_.host().Symlink("dir", outside.path());
  EXPECT_THAT(bed_.Changes(), ElementsAre("A taken"));
}

TEST_F(ChangesTest, MaskedPathsAreNeitherReadNorWritten) {
  const auto compare = [&] {
    return Compare(Must(Workspace::Open(test::OpenFolder(bed_.layer_path()), Layer::Access::kRead,
                                        bed_.host().path(), {bed_.host().Path("dir/sub")})));
  };
  bed_.Rename("dir", "new");
  EXPECT_THAT(Must(compare()).changes,
              testing::Each(testing::Field(&Change::path, testing::Not(HasSubstr("sub")))));
  EXPECT_THAT(bed_.Changes(), testing::Contains("A new/sub/d"));
  bed_.Make("dir", S_IFDIR | 0755);
  bed_.Write("dir/sub", "planted");
  EXPECT_TRUE(absl::IsPermissionDenied(compare().status()));
}

TEST(NormalizePathTest, StaysInTheWorkspace) {
  for (const char* path : {"a/b", "./a//b/", "a/c/../b", "/w/a/b"}) {
    EXPECT_EQ(Must(NormalizePath(path, "/w")), "a/b");
  }
  for (const char* path : {".", "./", "/w", "/w/"}) EXPECT_EQ(Must(NormalizePath(path, "/w")), "");
  for (const char* path : {"", "..", "a/../../b", "/other", "/w2/a"}) {
    EXPECT_FALSE(NormalizePath(path, "/w").ok()) << path;
  }
}

test::Outcome GitApply(const LayerBed& bed, const std::string& patch, const char* option = "-q") {
  return test::Execute({.argv = {"git", "apply", option},
                        .input = patch,
                        .environment = {{"GIT_DIR", "/nonexistent"}},
                        .directory = bed.host().path()});
}

// Git takes the patch, and takes it back.
void ExpectGitApplies(const LayerBed& bed) {
  const test::Listing original = test::ListTree(bed.host().path());
  const std::string patch = bed.Patch();
  ASSERT_THAT(GitApply(bed, patch), test::Succeeds()) << patch.substr(0, 4000);
  EXPECT_TRUE(test::ListTree(bed.host().path()) == test::ListTree(bed.mirror().path()));
  ASSERT_THAT(GitApply(bed, patch, "--reverse"), test::Succeeds());
  EXPECT_TRUE(test::ListTree(bed.host().path()) == original);
}

TEST(PatchTest, IsWhatGitWouldPrint) {
  LayerBed bed(Project);
  bed.Write("a", "one\n2\nthree");
  bed.Chmod("b", 0755);
  EXPECT_EQ(
      bed.Patch(),
      "diff --git a/a b/a\n"
      "index 4cb29ea38f70d7c61b2a3a25b02e3bdf44905402..a623a0b003e0a9d68f0cffe69882989f57df4d00 "
      "100644\n"
      "--- a/a\n+++ b/a\n@@ -1,3 +1,3 @@\n one\n-two\n-three\n+2\n+three\n"
      "\\ No newline at end of file\n"
      "diff --git a/b b/b\nold mode 100644\nnew mode 100755\n");
}

TEST(PatchTest, CarriesEveryPairOfContents) {
  std::mt19937 random(1);
  std::string noise(200'000, '\0');
  for (char& byte : noise) byte = static_cast<char>(random());
  const std::vector<std::optional<std::string>> contents = {
      std::nullopt,
      "",
      "\n",
      "x",
      "x\n",
      "y\nx",
      "x\r\ny\r\n",
      "\xff\x1b[2J\n",
      "--- a/b\n+++ b/b\n@@ -1 +1 @@\n\\ No newline\n",
      std::string("\0", 1),
      noise,
      noise.substr(0, 65536)};
  const size_t count = contents.size();
  LayerBed bed([&](const Scratch& folder) {
    for (size_t i = 0; i < count * count; ++i) {
      if (contents[i / count]) folder.Write(Cat(i), *contents[i / count]);
    }
  });
  for (size_t i = 0; i < count * count; ++i) {
    if (contents[i % count]) {
      bed.Write(Cat(i), *contents[i % count]);
    } else if (contents[i / count]) {
      bed.Remove(Cat(i));
    }
  }
  ExpectGitApplies(bed);
}

TEST(PatchTest, CarriesOddNames) {
  const std::vector<std::string> names = {
      "with space", "ends ", "tab\there", "new\nline", "\"q\\", "é 日本", "\xff\x1b", "-x", "x b"};
  LayerBed bed([&](const Scratch& folder) {
    for (const std::string& name : names) folder.Write("old/" + name, "old\n");
    for (const std::string& name : names) folder.Write("mode/" + name, "old\n");
  });
  for (const std::string& name : names) {
    bed.Write(name, "");
    bed.Write("old/" + name, "new\n");
    bed.Chmod("mode/" + name, 0755);
  }
  EXPECT_THAT(bed.Patch(), testing::Not(HasSubstr("\x1b")));
  ExpectGitApplies(bed);
}

TEST(PatchTest, CarriesEveryChangeOfType) {
  LayerBed bed([](const Scratch& folder) {
    for (const std::string to : {"file", "link", "directory"}) {
      folder.Write("file-" + to, "old\n");
      folder.Symlink("link-" + to, "old");
      folder.Write("directory-" + to + "/old", "old\n");
    }
  });
  for (const std::string from : {"file", "link", "directory"}) {
    for (const char* to : {"-file", "-link", "-directory"}) bed.Remove(from + to);
    bed.Write(from + "-file", "new\n");
    bed.Symlink(from + "-link", "new");
    bed.Make(from + "-directory", S_IFDIR | 0755);
    bed.Write(from + "-directory/new", "new\n");
  }
  ASSERT_THAT(GitApply(bed, bed.Patch()), test::Succeeds());
  EXPECT_EQ(test::ListTree(bed.host().path()), test::ListTree(bed.mirror().path()));
}

TEST(PatchTest, SendsLargeTextAsBinary) {
  LayerBed bed(Project);
  bed.Write("a", std::string(9 << 20, '\n'));
  bed.Rename("dir", "renamed");
  EXPECT_LT(bed.Patch().size(), 1 << 20);
  ExpectGitApplies(bed);
}

TEST(PatchTest, LeavesOutWhatGitCannotTake) {
  LayerBed bed(Project);
  bed.Chmod("a", 0600);
  bed.Write("b", "kept\n");
  bed.Make("dir/.GIT", S_IFDIR | 0755);
  bed.Write("dir/.GIT/HEAD", "x");
  bed.Make("empty", S_IFDIR | 0755);
  bed.Make("fifo", S_IFIFO | 0644);
  std::vector<std::optional<Omission>> omissions;
  for (const Change& change : Must(Compare(bed.Open())).changes)
    omissions.push_back(OmissionOf(change));
  EXPECT_THAT(omissions, ElementsAre(Omission::kPermissions, std::nullopt, Omission::kGitDirectory,
                                     Omission::kGitDirectory, Omission::kEmptyDirectory,
                                     Omission::kSpecialFile));
  ASSERT_THAT(GitApply(bed, bed.Patch()), test::Succeeds());
  EXPECT_THAT(bed.Changes(),
              ElementsAre("M a", "A dir/.GIT", "A dir/.GIT/HEAD", "A empty", "A fifo"));
}

}  // namespace
}  // namespace picket::fs::changes
